#!/usr/bin/env bash
# Runs the gate on the pull request of a GitHub Actions job, and writes the job's summary.
set -euo pipefail
shopt -s inherit_errexit

# Prints a field of the pull request.
field() {
  jq -er ".$1 // empty" <<<"$request" ||
    { echo "anteroom: the gate needs the event of a pull request or a merge queue" >&2 && exit 2; }
}

# Reads a path below a repository, which by default is the workflow's own.
api() {
  printf 'Authorization: Bearer %s\n' "$FORGE_TOKEN" |
    curl -q --fail --silent --show-error --globoff --retry 2 --header @- "$GITHUB_API_URL/repos/${2:-$GITHUB_REPOSITORY}/$1"
}

reviews() {
  local page found
  for ((page = 1; ; page++)); do
    found=$(api "pulls/$number/reviews?per_page=100&page=$page")
    jq -c '.[]' <<<"$found"
    [ "$(jq length <<<"$found")" = 100 ] || break
  done
}

# Prints when the request's head was last pushed, by GitHub's clock. A commit's own date is its author's word.
push_time() {
  local ref
  ref=$(field head.ref | jq -Rr '"refs/heads/\(.)" | @uri')
  api "activity?per_page=100&ref=$ref" "$(field head.repo.full_name)" |
    jq -er --arg head "$request_head" 'map(select(.after == $head) | .timestamp) | max // empty'
}

# Prints NAME@COMMIT for each person whose last verdict is an approval. Anyone can review a public
# repository, so only those who can write to it count.
approvals() {
  local approved name commit time permission pushed
  approved=$(reviews | jq -rs '
    map(select(.user.type == "User" and (.state | IN("APPROVED", "CHANGES_REQUESTED", "DISMISSED"))))
    | group_by(.user.login)[] | last | select(.state == "APPROVED" and .commit_id and .submitted_at)
    | "\(.user.login) \(.commit_id) \(.submitted_at)"')
  [ -n "$approved" ] || return 0
  pushed=$(push_time) || pushed=
  while read -r name commit time; do
    permission=$(api "collaborators/$name/permission" | jq -r .permission) || permission=none
    case $permission in admin | write) ;; *) continue ;; esac
    # GitHub can move a review's commit_id to a head that was pushed after it. Its times are all in UTC.
    if [ "$commit" != "$request_head" ]; then
      echo "$name@$commit"
    elif [ -z "$pushed" ]; then
      echo "anteroom: the approval of $name does not count, as GitHub does not say when the head was pushed" >&2
    elif [[ $time > $pushed ]]; then
      echo "$name@$head"
    else
      echo "anteroom: the approval of $name does not count, as it is older than the last push" >&2
    fi
  done <<<"$approved"
}

trap 'exit 2' ERR
queue_ref=$(jq -r '.merge_group.head_ref // empty' "$GITHUB_EVENT_PATH")
if [[ $queue_ref =~ /pr-([0-9]+)-[0-9a-f]+$ ]]; then
  # A merge queue puts one request on top of those before it. That commit is judged, with the request's approvals.
  request=$(api "pulls/${BASH_REMATCH[1]}")
  base=$(jq -er .merge_group.base_sha "$GITHUB_EVENT_PATH")
  head=$(jq -er .merge_group.head_sha "$GITHUB_EVENT_PATH")
else
  request=$(jq .pull_request "$GITHUB_EVENT_PATH")
  base=refs/remotes/origin/$(field base.ref)
  head=$(field head.sha)
fi
number=$(field number)
request_head=$(field head.sha)
author=$(field user.login)
arguments=(gate "--base=$base" "--head=$head" "--author=$author")
approved=$(approvals)
for approval in $approved; do arguments+=("--approval=$approval"); done

status=0
"$ANTEROOM" "${arguments[@]}" || status=$?
[ "$status" -le 1 ] || exit "$status"

reports=$(mktemp -d "$RUNNER_TEMP/anteroom-gate.XXXXXX")
for format in json sarif markdown; do
  "$ANTEROOM" "${arguments[@]}" --format "$format" >"$reports/gate.$format" || [ $? = 1 ]
  echo "$format=$reports/gate.$format" >>"$GITHUB_OUTPUT"
done
cat "$reports/gate.markdown" >>"$GITHUB_STEP_SUMMARY"
exit "$status"
