# Every platform tries the waived tests. Then one job, which runs none, judges the results and opens a pull request.
name: Nightly sweep
on:
  schedule:
    - cron: "17 2 * * *"
  workflow_dispatch:
permissions: {}
concurrency: unwaive-sweep
jobs:
  fill:{sweeps}
  judge:
    needs: [fill:{names}]
    if: ${{ !cancelled() }}
    runs-on: ubuntu-latest
    environment: unwaive # GitHub makes it on first use. An app's key is safest there.
    permissions:
      contents: write # for the results ref, and the pull request's branch
      issues: read # to ask whether a waiver's bug is closed
      pull-requests: write # to open it
    steps:
      fill:{prepare}
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          pattern: outcomes-*
          path: ${{ runner.temp }}/outcomes
      # Checks wait for approval on a pull request that the job's own token opens. On an app's they start at once.
      - id: app
        if: vars.UNWAIVE_APP_ID
        uses: actions/create-github-app-token@bcd2ba49218906704ab6c1aa796996da409d3eb1 # v3.2.0
        with:
          client-id: ${{ vars.UNWAIVE_APP_ID }}
          private-key: ${{ secrets.UNWAIVE_APP_KEY }}
          permission-contents: write
          permission-issues: read
          permission-pull-requests: write
      - name: Judge, and open a pull request
        working-directory: fill:{folder}
        env:
          GITHUB_TOKEN: ${{ steps.app.outputs.token || github.token }}
        run: |
          unwaive ingest "$RUNNER_TEMP/outcomes"
          unwaive sweep --no-run --open-pr
