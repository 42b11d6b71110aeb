name: unwaive
description: Check, review or sweep a list of waived tests.
inputs:
  args:
    description: The command and its flags, such as `review --post`. They are split as words, without a shell.
    default: check --format github
  token:
    description: For commands that talk to the forge.
    default: ${{ github.token }}
runs:
  using: composite
  steps:
    - shell: bash
      run: |
        python3 -m venv --system-site-packages "$RUNNER_TEMP/unwaive"
        "$RUNNER_TEMP/unwaive/bin/pip" install --quiet "$GITHUB_ACTION_PATH"
    - shell: bash
      env:
        ARGUMENTS: ${{ inputs.args }}
        GITHUB_TOKEN: ${{ inputs.token }}
      run: |
        mapfile -t words < <(printf '%s' "$ARGUMENTS" | xargs printf '%s\n')
        "$RUNNER_TEMP/unwaive/bin/unwaive" "${words[@]}"
