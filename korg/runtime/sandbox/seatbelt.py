"""The Seatbelt back end: macOS's own sandbox, started with `sandbox-exec`."""

import os
import re
import subprocess
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from korg.errors import KorgError
from korg.runtime.sandbox.protocol import IN_NODE_MODULES, Backend, Obstacle, Request, failure_of
from korg.runtime.sandbox.seatbelt_profile import Port, profile_options
from korg.runtime.sandbox.trial import breach_of
from korg.spelling import real_path
from korg.text import one_line

# A row of `netstat -an` with no other end: `tcp4  0  0  127.0.0.1.5432  *.*  LISTEN`.
_WAITING = re.compile(rb"^(tcp|udp)\d* +\d+ +\d+ +\S+\.(\d+) +\*\.\*", re.MULTILINE)
# Given no template, macOS's own ignores TMPDIR and would be refused. A script that goes on with
# an empty path can do real harm.
_MKTEMP = """#!/bin/sh
flags= prefix=tmp
while getopts :dqut: flag; do
    case $flag in
        [dqu]) flags="$flags -$flag" ;;
        t) prefix=$OPTARG ;;
        *) exec /usr/bin/mktemp "$@" ;;
    esac
done
[ "$OPTIND" -le $# ] && exec /usr/bin/mktemp "$@"
exec /usr/bin/mktemp $flags "${TMPDIR:-/tmp}/$prefix.XXXXXXXXXX"
"""


class Seatbelt(Backend):
    name = "seatbelt"
    # By their full paths, as PATH may lead into the project.
    program = "/usr/bin/sandbox-exec"
    netstat = "/usr/sbin/netstat"

    def obstacle(self) -> Obstacle | None:
        return self._obstacle

    @cached_property
    def _obstacle(self) -> Obstacle | None:
        if not os.path.exists(self.program):
            return Obstacle(
                f"Seatbelt is part of macOS, and this system has no {self.program}.",
                'Set `sandbox = "auto"` under [policy].',
            )
        breach = breach_of(self)
        return _explained(breach) if breach else None

    def gaps(self) -> list[str]:
        return [
            "A command can reach a server on this machine that starts after it does, "
            "and other machines can reach a server that it starts.",
            "A command can see the sizes of hidden files, and their names in its own folder.",
            "A command may be able to read the environment variables of your other programs, "
            "and can open their shared memory.",
            "A daemon that leaves its process group and hides its variables outlives the command.",
        ]

    def tool_variables(self, scratch: Path, variables: Mapping[str, str]) -> dict[str, str]:
        (mktemp := scratch / "seatbelt/mktemp").parent.mkdir()
        mktemp.write_text(_MKTEMP)
        mktemp.chmod(0o755)
        return {
            "PATH": f"{mktemp.parent}:{variables['PATH']}",
            # Apple's git, python3, make and clang all start through xcrun, which keeps a cache.
            "xcrun_db": str(scratch / "cache/xcrun_db"),
            "CLANG_MODULE_CACHE_PATH": str(scratch / "cache/clang"),
        }

    def prepare(self, request: Request) -> Request:
        # A profile that is refused would otherwise look like a check that fails.
        if failure := failure_of(self.wrap(request, ["/bin/sh", "-c", ":"])):
            raise KorgError(*_explained(failure))
        return request

    def wrap(self, request: Request, argv: Sequence[str]) -> list[str]:
        # A rule matches only a path without links, such as /private/tmp for /tmp.
        def spelled(paths: Iterable[Path]) -> tuple[Path, ...]:
            return tuple(map(real_path, paths))

        modules = spelled(p for p in request.caches if p.is_relative_to(request.folder))
        # A command can make these, so a link among them is not followed.
        built = (p / name for p in modules if p.name == "node_modules" for name in IN_NODE_MODULES)
        request = replace(
            request,
            folder=real_path(request.folder),
            read=spelled(request.read),
            write=(*spelled(request.write), *built),
            hide=spelled(request.hide),
        )
        taken = set() if request.network else self._taken_ports()
        return [self.program, *profile_options(request, taken), "--", *argv]

    def _taken_ports(self) -> set[Port]:
        """The ports at which any user's servers wait now."""
        try:
            listed = subprocess.check_output(
                [self.netstat, "-an"], stdin=subprocess.DEVNULL, stderr=subprocess.PIPE, timeout=60
            )
        except (OSError, subprocess.SubprocessError) as error:
            raise KorgError(
                f"Cannot list the servers to keep a command from: {str(error).rstrip('.')}.",
                f"Check that `{self.netstat} -an` works.",
            ) from error
        return {Port(kind.decode(), int(number)) for kind, number in _WAITING.findall(listed)}


BACKEND = Seatbelt()


def _explained(failure: str) -> Obstacle:
    said = one_line(failure, 300).rstrip(".")
    if "sandbox_apply" in failure:
        return Obstacle(
            f"Seatbelt does not start inside another sandbox: {said}.",
            "Run korg from a terminal of your own, not from an agent's sandbox.",
        )
    return Obstacle(
        f"Seatbelt failed its trial: {said}.",
        "Report this as a fault of korg, with your version of macOS.",
    )
