# Copy to .github/workflows/. Replace OWNER/anteroom@COMMIT, and give the environment
# `anteroom-review` required reviewers: without them, GitHub lets its job through at once.
name: Gate

on:
  pull_request:
    # A request that is moved to another base is `edited`.
    types: [opened, synchronize, reopened, edited]
  pull_request_review:
    types: [submitted, dismissed]
  merge_group:

permissions:
  contents: read
  pull-requests: read

jobs:
  gate:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
        with:
          ref: ${{ github.event.pull_request.head.sha || github.event.merge_group.head_sha }}
          fetch-depth: 0
          persist-credentials: false
      - uses: OWNER/anteroom@COMMIT

  # Waits for a person whenever the gate fails, for whatever cause.
  review:
    needs: gate
    if: ${{ !cancelled() && needs.gate.result == 'failure' }}
    runs-on: ubuntu-latest
    environment: anteroom-review
    steps:
      - run: echo "A reviewer let this commit through."

  # Give every job that holds secrets or write access these `needs` and `if` lines.
  privileged:
    needs: [gate, review]
    if: ${{ !cancelled() && (needs.gate.result == 'success' || needs.review.result == 'success') }}
    runs-on: ubuntu-latest
    steps:
      - run: echo "Deploy a preview here."
