# Copy this to .github/workflows/, and set three variables of the repository: KORG_PUBKEY (from
# `korg seal key`), KORG_REPOSITORY (OWNER/NAME of korg's source) and KORG_COMMIT (a commit of it).
name: Certificate
on: pull_request

permissions:
  contents: read

jobs:
  verify:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
        with:
          path: pull-request
          ref: ${{ github.event.pull_request.head.sha }}
          fetch-depth: 0
          persist-credentials: false
      - uses: actions/checkout@v5
        with:
          path: korg-action
          repository: ${{ vars.KORG_REPOSITORY }}
          ref: ${{ vars.KORG_COMMIT }}
          persist-credentials: false
      - uses: ./korg-action
        with:
          repo: pull-request
          certificate: korgcert.json
          pubkey: ${{ vars.KORG_PUBKEY }}
