name: Waiver review
on:
  pull_request:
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
      pull-requests: write # for the comment
      statuses: write # for unwaive/review
    steps:
      fill:{prepare}
      - name: Review
        # In their runs the token cannot write, so unwaive-results.yml reviews them when this one has ended.
        if: github.event.pull_request.head.repo.full_name == github.repository && github.event.pull_request.user.login != 'dependabot[bot]'
        working-directory: fill:{folder}
        env:
          GITHUB_TOKEN: ${{ github.token }}
        run: unwaive review --post || test $? = 1 # The status carries the verdict. A crash exits with 2.
