"""Whether the code that a resident has loaded is still the code that is installed."""

import os
import sys
from pathlib import Path

import korg
from korg.capture.resident import client


class Installation:
    """Make it before the code is imported, so that an upgrade in between is noticed."""

    def __init__(self) -> None:
        self._stamps = {str(path): stamp(path) for path in Path(korg.__file__).parent.rglob("*.py")}
        # As they were when the files were last found unchanged.
        self._folders: dict[str, object] = dict.fromkeys(map(os.path.dirname, self._stamps), ())
        self._modules = 0
        self._loaded: list[str] = []

    def is_current(self, caller: tuple[str, str]) -> bool:
        """Quick, for a caller who waits. `caller` is a client's interpreter and file.

        Installers and git replace files, which shows in their folders. Only `is_unedited` notices
        a file that was written in place.
        """
        if not _is_ours(caller):
            return False
        folders: dict[str, object] = {folder: stamp(folder) for folder in self._folders}
        if folders != self._folders and not self.is_unedited():
            return False
        self._folders = folders
        return True

    def is_unedited(self) -> bool:
        """Whether each file that is loaded is as it was."""
        if self._modules != len(sys.modules):
            self._modules = len(sys.modules)
            files = {getattr(module, "__file__", None) for module in list(sys.modules.values())}
            self._loaded = [path for path in self._stamps if path in files]
        return all(stamp(path) == self._stamps[path] for path in self._loaded)

    def is_whole(self, caller: tuple[str, str]) -> bool:
        """As `is_current`, but also for the files that are yet to be loaded."""
        unchanged = all(stamp(path) == before for path, before in self._stamps.items())
        return unchanged and _is_ours(caller)


def _is_ours(caller: tuple[str, str]) -> bool:
    # By file and not by name: on macOS, `site` and a framework's launcher respell the path.
    return [*map(stamp, caller)] == [stamp(sys.executable), stamp(client.__file__)]


def stamp(path: Path | str) -> tuple[int, int] | None:
    """Changes when the file is written, replaced or removed."""
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_ino, status.st_ctime_ns
