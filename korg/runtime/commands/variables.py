"""Which of the user's environment variables a command gets."""

import os
import re

_SECRET = re.compile(
    r"(?:KEY|TOKEN|SECRET|PASSWORD|PASSWD|PASSPHRASE|CREDENTIAL)S?(?:_|$)"
    r"|(?:^|_)(?:AUTH|PASS|PAT|DSN)(?:_|$)|_PWD$",
    re.IGNORECASE,
)
# Each would send a tool to files outside the folder that is being tested, or, when make
# started korg, give the check that make's flags.
_MISLEADING = re.compile(
    r"GIT_|(?:PWD|OLDPWD|CDPATH|PYTHONPYCACHEPREFIX|MAKELEVEL|M(?:AKE)?FLAGS)$"
)


def inherited_variables() -> dict[str, str]:
    return {
        name: value
        for name, value in os.environ.items()
        if not _SECRET.search(name) and not _MISLEADING.match(name)
    }
