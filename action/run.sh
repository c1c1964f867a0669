#!/bin/sh
# Installs korg from the action's own checkout, and runs verify.py with it.
# With -I, Python imports nothing from the current folder, which holds the pull request's files.
set -eu
venv=$(mktemp -d "$RUNNER_TEMP/korg.XXXXXX")
"$KORG_ACTION_PYTHON" -I -m venv "$venv"
"$venv/bin/python" -I -m pip install --quiet --disable-pip-version-check "$GITHUB_ACTION_PATH"
exec "$venv/bin/python" -I "$GITHUB_ACTION_PATH/action/verify.py"
