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
      env:
        ARGUMENTS: ${{ inputs.args }}
        GITHUB_TOKEN: ${{ inputs.token }}
      run: |
        "$(command -v python || command -v python3)" -m venv --system-site-packages "$RUNNER_TEMP/unwaive"
        scripts=$RUNNER_TEMP/unwaive/bin
        [ -d "$scripts" ] || scripts=$RUNNER_TEMP/unwaive/Scripts
        "$scripts/python" -m pip install --quiet "$GITHUB_ACTION_PATH"
        words=()
        while IFS= read -r word; do words+=("$word"); done < <(printf '%s' "$ARGUMENTS" | xargs printf '%s\n')
        "$scripts/unwaive" "${words[@]}"
