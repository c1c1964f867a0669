"""The command line. A command parses, calls and renders."""

import sys

# Every program starts by importing this package, whose modules need POSIX as they load.
if sys.platform == "win32":
    from korg import _USE_WSL

    print(_USE_WSL, file=sys.stderr)
    sys.exit(2)
