- id: unwaive-check
  name: unwaive check
  description: Find waivers that match no test, without importing the tests.
  entry: unwaive check
  language: python
  pass_filenames: false
  # Deleting a test file orphans its waivers, and pre-commit passes no deleted files.
  always_run: true
  stages: [pre-commit, pre-merge-commit, manual]
- id: unwaive-fmt
  name: unwaive fmt
  description: Sort and tidy the list of waivers.
  entry: unwaive fmt
  language: python
  pass_filenames: false
  always_run: true
  stages: [pre-commit, pre-merge-commit, manual]
