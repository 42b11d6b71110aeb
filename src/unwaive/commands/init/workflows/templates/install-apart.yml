- id: unwaive-python
  uses: fill:{set_up_python} # v7.0.0
  continue-on-error: true # In a container it may not work, and the tests' own Python serves instead.
  with:
    python-version: "3.14"
    update-environment: false
- name: Install unwaive, apart from the tests' packages
  shell: bash
  env:
    PYTHON: ${{ steps.unwaive-python.outputs.python-path }}
    SOURCE: ${{ vars.UNWAIVE_SOURCE }}
  run: |
    unwaive --version 2>/dev/null && exit
    for python in "$PYTHON" python python3; do "$python" -m venv "$RUNNER_TEMP/unwaive" && break; done
    cd "$RUNNER_TEMP/unwaive/bin" 2>/dev/null || cd "$RUNNER_TEMP/unwaive/Scripts"
    ./python -m pip install --quiet "${SOURCE:?set the variable UNWAIVE_SOURCE to git+URL@COMMIT}"
    # Only the command goes on the PATH, so that `python` stays the tests' own.
    mkdir ../command
    cp unwaive* ../command
    echo "$RUNNER_TEMP/unwaive/command" >> "$GITHUB_PATH"
