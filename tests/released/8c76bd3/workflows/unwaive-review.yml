name: Waiver review
# This event has a token that can comment even for a fork. It checks out the base branch, and unwaive only reads the
# pull request's files. Add no step that runs them.
on:
  pull_request_target:
    types: [opened, synchronize, reopened, edited]
permissions: {}
concurrency:
  group: unwaive-review-${{ github.event.pull_request.number }}
  cancel-in-progress: true
jobs:
  review:
    runs-on: ubuntu-latest
    permissions:
      contents: read
      pull-requests: write
      statuses: write
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
          persist-credentials: false
      - name: Install unwaive
        env:
          SOURCE: ${{ vars.UNWAIVE_SOURCE }}
        run: |
          command -v unwaive && exit
          python3 -m venv --system-site-packages "$RUNNER_TEMP/unwaive"
          "$RUNNER_TEMP/unwaive/bin/pip" install --quiet "${SOURCE:?set the variable UNWAIVE_SOURCE to git+URL@COMMIT}"
          echo "$RUNNER_TEMP/unwaive/bin" >> "$GITHUB_PATH"
      - name: Review
        env:
          GITHUB_TOKEN: ${{ secrets.GITHUB_TOKEN }}
        run: unwaive review --post || test $? = 1  # The status carries the verdict.
