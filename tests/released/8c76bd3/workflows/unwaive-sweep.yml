name: Nightly sweep
on:
  schedule:
    - cron: "17 2 * * *"
  workflow_dispatch:
permissions: {}
concurrency: unwaive-sweep
jobs:
  sweep:
    strategy:
      fail-fast: false
      matrix:
        platform: [H100, B200]
    runs-on: [self-hosted, "${{ matrix.platform }}"]  # with the tests' environment ready
    continue-on-error: true
    permissions:
      contents: read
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
      - name: Sweep
        env:
          GITHUB_TOKEN: ${{ secrets.GITHUB_TOKEN }}
          UNWAIVE_PLATFORM: ${{ matrix.platform }}
        run: unwaive sweep --budget 30m --export "$RUNNER_TEMP/outcomes.json"
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: outcomes-${{ matrix.platform }}
          path: ${{ runner.temp }}/outcomes.json
  judge:
    needs: sweep
    if: ${{ !cancelled() }}
    runs-on: ubuntu-latest
    permissions:
      contents: write
      pull-requests: write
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
      - uses: actions/download-artifact@v4
        with:
          pattern: outcomes-*
          path: ${{ runner.temp }}/outcomes
      - name: Judge, and open a pull request
        env:
          # A pull request that the job's own token opens starts no workflow. An app's or a bot account's does.
          GITHUB_TOKEN: ${{ secrets.UNWAIVE_TOKEN || secrets.GITHUB_TOKEN }}
        run: |
          unwaive ingest "$RUNNER_TEMP/outcomes"
          unwaive sweep --no-run --open-pr
