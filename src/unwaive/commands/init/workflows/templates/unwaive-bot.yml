name: Bot
on:
  issue_comment:
    types: [created]
permissions: {}
jobs:
  bot:
    # A stranger's comment starts no job. The bot itself then asks whether the author may write.
    if: >-
      fill:{condition}
    fill:{machine}
    permissions:
      contents: write # for the results ref; with a database, read is enough
      fill:{permissions}
      pull-requests: write # for the replies
      statuses: write # for the merge check
    steps:
      fill:{set_up}
      fill:{install}
      - name: Obey the comment
        fill:{step}
        run: |
          fill:{before}
          cd fill:{home}
          fill:{variables}unwaive bot --event "$GITHUB_EVENT_PATH"
      - name: Leave no check running
        if: failure() || cancelled()
        shell: bash
        env:
          GITHUB_TOKEN: ${{ github.token }}
        run: |
          cd fill:{home}
          unwaive bot --event "$GITHUB_EVENT_PATH" --clean-up
