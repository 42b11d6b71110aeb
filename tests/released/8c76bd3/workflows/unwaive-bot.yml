name: Bot
on:
  issue_comment:
    types: [created]
permissions: {}
jobs:
  bot:
    if: github.event.issue.pull_request && contains(github.event.comment.body, '/bot')
    runs-on: self-hosted  # where the tests, Slurm or your pipeline can be reached
    permissions:
      contents: write  # for the results ref; with a database, read is enough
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
      - name: Obey the comment
        env:
          GITHUB_TOKEN: ${{ secrets.GITHUB_TOKEN }}
        run: unwaive bot --event "$GITHUB_EVENT_PATH"
