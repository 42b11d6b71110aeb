# FILL IN: fill:{why}.
# Replace this step with those that install the project, its tests' packages and pytest.
- name: FILL IN
  shell: bash
  run: |
    echo "::error::Replace the step FILL IN of this workflow with those that install the project and pytest."
    exit 1
