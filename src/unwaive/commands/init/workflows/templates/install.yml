- uses: fill:{set_up_python} # v7.0.0
  with:
    python-version: "3.14"
- name: Install unwaive
  env:
    SOURCE: ${{ vars.UNWAIVE_SOURCE }}
  run: unwaive --version 2>/dev/null || pip install --quiet "${SOURCE:?set the variable UNWAIVE_SOURCE to git+URL@COMMIT}"
