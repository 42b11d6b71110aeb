testsfill:{name}:
  fill:{machine}
  permissions:
    contents: read
    fill:{permissions}
  steps:
    fill:{set_up}
    - name: Run the tests
      fill:{step}
      run: |
        fill:{before}
        reports="$RUNNER_TEMP/unwaive-reports/$UNWAIVE_PLATFORM"
        recording=("--junitxml=$reports/junit-$RANDOM.xml")
        # The flag is there where the tests have unwaive's plugin, and Python 3.12 or newer.
        if [[ $GITHUB_EVENT_NAME == push && $(fill:{variables}fill:{pytest} --help) == *--unwaive-coverage* ]]; then
          recording+=("--unwaive-coverage=$reports/coverage-$RANDOM")
        fi
        # Failed tests are for your own workflow to report.
        fill:{variables}fill:{pytest}fill:{arguments} "${recording[@]}" || test $? = 1
    - uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
      if: ${{ !cancelled() }}
      with:
        name: unwaivefill:{name}-${{ matrix.unwaive-platform }}-${{ strategy.job-index }}
        path: ${{ runner.temp }}/unwaive-reports
        if-no-files-found: error
