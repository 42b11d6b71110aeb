# Your test job once more, with the reports that probation and selection need. To spare this second run, give your own job
# the last two steps below, delete this file, and name your workflow in unwaive-results.yml.
name: fill:{title}
on:
  fill:{events}
permissions: {}
jobs:
  fill:{jobs}
