"""`python -m korg.capture.resident SOCKETS`, as `sockets.start` runs it."""

import sys
from pathlib import Path

from korg.capture.resident.installation import Installation

if __name__ == "__main__":
    installation = Installation()

    from korg.capture.resident.parent import run

    run(Path(sys.argv[1]), installation)
