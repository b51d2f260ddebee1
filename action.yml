name: anteroom gate
description: Fail a pull request that changes a file which hosts run by themselves, until a person releases it

inputs:
  token:
    description: Reads the pull request's reviews and pushes, and each reviewer's permission
    default: ${{ github.token }}
  binary:
    description: The absolute path of an installed anteroom. Without it, the action builds its own version.
    default: ""

outputs:
  json:
    description: The path of the report as JSON
    value: ${{ steps.gate.outputs.json }}
  sarif:
    description: The path of the report as SARIF
    value: ${{ steps.gate.outputs.sarif }}
  markdown:
    description: The path of the summary
    value: ${{ steps.gate.outputs.markdown }}

runs:
  using: composite
  steps:
    # In the action's own folder, so that the branch's cargo and rustup settings are not read.
    - if: inputs.binary == ''
      shell: bash
      working-directory: ${{ github.action_path }}
      run: cargo install --quiet --locked --path crates/anteroom --root "$RUNNER_TEMP/anteroom"
    - id: gate
      shell: bash
      env:
        ANTEROOM: ${{ inputs.binary || format('{0}/anteroom/bin/anteroom', runner.temp) }}
        FORGE_TOKEN: ${{ inputs.token }}
      run: '"$GITHUB_ACTION_PATH/ci/github/gate.sh"'
