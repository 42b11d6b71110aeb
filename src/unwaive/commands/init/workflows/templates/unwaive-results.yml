# These jobs may write, and strangers can start them. That is safe because they check out the default branch, read a pull
# request's files without running them, and take no artifact from a fork. Add no step that does otherwise.
name: Waiver results
on: # zizmor: ignore[dangerous-triggers]
  workflow_run:
    types: [completed]
    workflows:
      - Waiver review
      fill:{followed}
permissions: {}
jobs:
  store:
    if: >-
      github.event.workflow_run.name != 'Waiver review'
      && github.event.workflow_run.head_repository.full_name == github.repository
      && contains(fromJSON('["success", "failure"]'), github.event.workflow_run.conclusion)
    runs-on: ubuntu-latest
    permissions:
      actions: read # for the other run's artifacts
      contents: write # for the results ref
    steps:
      fill:{prepare}
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          pattern: unwaive-*
          merge-multiple: true
          path: ${{ runner.temp }}/reports
          run-id: ${{ github.event.workflow_run.id }}
          github-token: ${{ github.token }}
      - name: Store the reports
        working-directory: fill:{folder}
        env:
          GITHUB_TOKEN: ${{ github.token }}
        run: |
          for folder in "$RUNNER_TEMP"/reports/*; do
            unwaive ingest "$folder" --platform "${folder##*/}"
          done
  review:
    needs: store
    if: >-
      !cancelled()
      && github.event.workflow_run.event == 'pull_request'
      && (needs.store.result == 'success'
      || github.event.workflow_run.head_repository.full_name != github.repository
      || startsWith(github.event.workflow_run.head_branch, 'dependabot/'))
    runs-on: ubuntu-latest
    permissions:
      contents: read
      pull-requests: write # for the comment
      statuses: write # for unwaive/review
    steps:
      fill:{prepare}
      - name: Review
        working-directory: fill:{folder}
        env:
          GITHUB_TOKEN: ${{ github.token }}
        run: unwaive review --post || test $? = 1 # The status carries the verdict. A crash exits with 2.
