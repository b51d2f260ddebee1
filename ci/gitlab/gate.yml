# Include this from a project that the branch cannot change. ANTEROOM_IMAGE names an image with
# anteroom, bash, git, curl and jq. Privileged jobs take `extends: .after-anteroom-gate`: after a
# failed gate they do not start until a person has approved the commit and retried the gate.
anteroom-gate:
  stage: .pre
  image: $ANTEROOM_IMAGE
  inherit:
    default: false
    variables: [ANTEROOM_IMAGE]
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
  allow_failure: false
  variables:
    GIT_DEPTH: "0"
    GIT_SUBMODULE_STRATEGY: none
    GIT_LFS_SKIP_SMUDGE: "1"
  before_script: []
  after_script: []
  script:
    - |
      set -eu -o pipefail
      api() {
        printf 'PRIVATE-TOKEN: %s\n' "$ANTEROOM_GITLAB_TOKEN" |
          curl -q --fail --silent --show-error --retry 2 --header @- \
            "$CI_API_V4_URL/projects/$CI_MERGE_REQUEST_PROJECT_ID/merge_requests/$CI_MERGE_REQUEST_IID$1"
      }
      # The target is fetched from the request's own project, as `origin` may be a fork.
      git -c credential.helper='!f() { echo username=gitlab-ci-token; echo "password=$CI_JOB_TOKEN"; }; f' \
        fetch --quiet --no-tags "$CI_MERGE_REQUEST_PROJECT_URL.git" \
        "+refs/heads/$CI_MERGE_REQUEST_TARGET_BRANCH_NAME:refs/anteroom/base"
      set -- gate --base=refs/anteroom/base "--head=${CI_MERGE_REQUEST_SOURCE_BRANCH_SHA:-$CI_COMMIT_SHA}"
      if [ -n "${ANTEROOM_GITLAB_TOKEN:-}" ]; then
        author=$(api "" | jq -er .author.username)
        newest=$(api /versions | jq -c 'max_by(.id) | {created_at, head_commit_sha}')
        # GitLab's approval names no commit, so it counts for the newest push only if it came later.
        # Times come in the server's zone, and two of them need not have the same offset.
        approved=$(api /approvals | TZ=UTC jq -r --argjson push "$newest" '
          def seconds: strings
            | capture("^(?<time>.{19})(?<part>[.][0-9]+)?(Z|(?<sign>[+-])(?<h>[0-9]{2}):?(?<m>[0-9]{2}))$")
            | ((.h // "0" | tonumber) * 3600 + (.m // "0" | tonumber) * 60) as $offset
            | (.time + "Z" | fromdate) + ("0" + (.part // "") | tonumber) + (if .sign == "-" then $offset else -$offset end);
          .approved_by[] | select((.approved_at | seconds) > ($push.created_at | seconds))
          | "\(.user.username)@\($push.head_commit_sha)"')
        set -- "$@" "--author=$author"
        for approval in $approved; do set -- "$@" "--approval=$approval"; done
      fi
      # The branch could have put a link in this place.
      rm -rf anteroom-gate
      mkdir anteroom-gate
      anteroom "$@" --format markdown >anteroom-gate/summary.md || [ $? = 1 ]
      anteroom "$@" --format json >anteroom-gate/gate.json || [ $? = 1 ]
      anteroom "$@" --format sarif >anteroom-gate/gate.sarif || [ $? = 1 ]
      anteroom "$@"
  artifacts:
    when: always
    expose_as: anteroom gate
    paths: [anteroom-gate/]

.after-anteroom-gate:
  needs:
    - job: anteroom-gate
      artifacts: false
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"

# GitLab makes no pipeline of `.pre` jobs alone, so without this job the gate might never run. A project
# that has no stage `test` gives this job another one.
anteroom-gate-passed:
  extends: .after-anteroom-gate
  stage: test
  image: $ANTEROOM_IMAGE
  inherit:
    default: false
    variables: [ANTEROOM_IMAGE]
  variables:
    GIT_STRATEGY: none
  before_script: []
  after_script: []
  script:
    - echo "The gate has passed."
