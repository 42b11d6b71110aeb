# unwaive on GitLab. docs/ci.md says what to set up; change the lines that are marked EDIT.
stages: [test, judge]

workflow:
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event" || $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH

default:
  image: python:3.13 # EDIT
  before_script:
    - if [ "$(git rev-parse --is-shallow-repository)" = true ]; then git fetch --quiet --unshallow; fi
    - unwaive --version 2>/dev/null || pip install --quiet "${UNWAIVE_SOURCE:?set the variable UNWAIVE_SOURCE}"

.on-every-platform:
  stage: test
  parallel:
    matrix:
      - UNWAIVE_PLATFORM: [H100, B200] # EDIT: as in the setting `platforms`
  tags: [$UNWAIVE_PLATFORM]

# A job's own token cannot push. UNWAIVE_TOKEN is protected and scoped to this environment, so no test sees it.
.may-push:
  stage: judge
  environment: { name: unwaive, action: access }
  variables:
    GIT_CONFIG_COUNT: "1"
    GIT_CONFIG_KEY_0: remote.origin.pushurl
    GIT_CONFIG_VALUE_0: $CI_SERVER_PROTOCOL://unwaive:$UNWAIVE_TOKEN@$CI_SERVER_FQDN/$CI_PROJECT_PATH.git

tests:
  extends: .on-every-platform
  rules:
    - if: $CI_PIPELINE_SOURCE != "schedule"
  script:
    - python -m pytest --junitxml "reports/$UNWAIVE_PLATFORM/junit.xml" # EDIT: install the project first
  artifacts: { when: always, paths: [reports] }

store:
  extends: .may-push
  rules:
    - if: $CI_PIPELINE_SOURCE == "push"
      when: always
  script:
    - unwaive ingest reports

# The reports count for this review alone, as the job cannot push them.
review:
  stage: judge
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
      when: always
  script:
    - unwaive ingest reports || echo "The review goes on without these reports."
    - git fetch --quiet origin "+$CI_MERGE_REQUEST_TARGET_BRANCH_NAME:refs/unwaive/target"
    - unwaive review --base refs/unwaive/target --title "$CI_MERGE_REQUEST_TITLE" > review.md || { cat review.md; exit 1; }
  artifacts: { when: always, expose_as: Waiver review, paths: [review.md] }

sweep:
  extends: .on-every-platform
  rules:
    - if: $CI_PIPELINE_SOURCE == "schedule"
  script:
    - mkdir -p outcomes # EDIT: install the project first
    - unwaive sweep --budget 30m --export "outcomes/$UNWAIVE_PLATFORM.json"
  artifacts: { when: always, paths: [outcomes] }

judge:
  extends: .may-push
  rules:
    - if: $CI_PIPELINE_SOURCE == "schedule"
      when: always
  resource_group: unwaive
  script:
    - unwaive ingest outcomes
    - unwaive sweep --no-run --commit
    - |
      if [ "$(git rev-parse HEAD)" != "$CI_COMMIT_SHA" ]; then
        git push --force --no-follow-tags -o merge_request.create -o merge_request.remove_source_branch \
          origin HEAD:refs/heads/unwaive/sweep
      fi
