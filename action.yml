name: Verify a korg certificate
description: Check that a pull request's diff is exactly the change that a trusted key certified.

inputs:
  certificate:
    description: The certificate's path, from the top of the clone.
    required: true
  pubkey:
    description: The key that must have sealed it, as the 64 hex digits that `korg seal key` prints.
  allowed-signers:
    description: >-
      The path of an SSH allowed-signers file, from the top of the clone. It is read from the base,
      so a pull request cannot add its own key. Give this, pubkey or both.
  repo:
    description: The clone, checked out with its full history.
    default: .
  base:
    description: The branch or commit that the work will be merged into.
    # The event's own base.sha can be older than the branch.
    default: ${{ github.base_ref && format('refs/remotes/origin/{0}', github.base_ref) }}
  head:
    description: The last commit of the work.
    default: ${{ github.event.pull_request.head.sha }}

runs:
  using: composite
  steps:
    - id: python
      uses: actions/setup-python@v6
      with:
        python-version: "3.13"
        update-environment: false
    - name: Verify the certificate
      shell: bash
      # Inputs reach the script as variables, and so are never read as shell.
      env:
        KORG_ACTION_PYTHON: ${{ steps.python.outputs.python-path }}
        KORG_ACTION_CERTIFICATE: ${{ inputs.certificate }}
        KORG_ACTION_PUBKEY: ${{ inputs.pubkey }}
        KORG_ACTION_ALLOWED_SIGNERS: ${{ inputs.allowed-signers }}
        KORG_ACTION_REPO: ${{ inputs.repo }}
        KORG_ACTION_BASE: ${{ inputs.base }}
        KORG_ACTION_HEAD: ${{ inputs.head }}
      run: sh "$GITHUB_ACTION_PATH/action/run.sh"
