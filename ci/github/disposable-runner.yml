# Runs an agent on a runner that is destroyed afterwards, and hands its work back as a patch.
# The job can write nothing to the repository. Replace OWNER/anteroom and COMMIT.
name: Agent

on:
  workflow_dispatch:
    inputs:
      task:
        description: What the agent is to do
        required: true

permissions:
  contents: read

jobs:
  agent:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    steps:
      - name: Install anteroom and the agent
        run: |
          cargo install --locked --git https://github.com/OWNER/anteroom --rev COMMIT anteroom
          npm install --global @anthropic-ai/claude-code
          # Nobody reviews on this machine, so commits must not wait.
          mkdir -p ~/.config/anteroom
          echo 'hold.commits = "pass"' >~/.config/anteroom/config.toml
          # Ubuntu keeps user namespaces from ordinary users.
          sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - name: Run the agent
        env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
          TASK: ${{ inputs.task }}
        run: |
          mkdir "$RUNNER_TEMP/result"
          anteroom run --ephemeral --hold at-exit --receipt "$RUNNER_TEMP/result/receipt.json" \
            -- claude --dangerously-skip-permissions --print -- "$TASK"
      # Git runs in a sandbox too. Held files are not in the working tree, so the patch leaves them out.
      - name: Collect the work
        run: |
          anteroom run --ephemeral --hold at-exit \
            -- sh -ec "git add --all; git diff --cached --binary $GITHUB_SHA" >"$RUNNER_TEMP/result/work.patch"
          anteroom review diff >"$RUNNER_TEMP/result/held.diff" || [ $? = 1 ]
      - uses: actions/upload-artifact@v4
        with:
          name: result
          path: ${{ runner.temp }}/result
