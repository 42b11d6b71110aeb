sweepfill:{name}:
  fill:{machine}
  permissions:
    contents: read
    fill:{permissions}
    issues: read # to ask whether a waiver's bug is closed
  steps:
    fill:{set_up}
    fill:{install}
    - name: Sweep
      fill:{step}
      run: |
        fill:{before}
        cd fill:{home}
        fill:{variables}unwaive sweep --budget 30m --export "$RUNNER_TEMP/outcomes.json"fill:{options}
    - uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
      if: always()
      with:
        name: outcomesfill:{name}-${{ matrix.unwaive-platform }}-${{ strategy.job-index }}
        path: ${{ runner.temp }}/outcomes.json
        if-no-files-found: error
