# Copy this to .github/workflows/, fill in `repository` and `ref` below, and list your team's SSH
# keys in .github/allowed_signers. Write each value out. A fork's pull request gets no variables or
# secrets, and with an empty `repository` and `ref`, its own code would run as the verifier.
name: Certificate
on: pull_request

permissions:
  contents: read

jobs:
  verify:
    runs-on: ubuntu-latest
    steps:
      # These files are only read. Add no step that runs them.
      - uses: actions/checkout@v5
        with:
          path: pull-request
          ref: ${{ github.event.pull_request.head.sha }}
          fetch-depth: 0
          persist-credentials: false
      - uses: actions/checkout@v5
        with:
          path: korg-action
          repository: REPLACE_WITH_OWNER/korg
          ref: REPLACE_WITH_A_FULL_COMMIT_ID
          persist-credentials: false
      - uses: ./korg-action
        with:
          repo: pull-request
          certificate: korgcert.json
          # Read from the base branch. To pin a key from `korg seal key` instead, give `pubkey`.
          allowed-signers: .github/allowed_signers
