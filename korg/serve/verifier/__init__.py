"""The browser verifier: one HTML file, assembled from the files beside this one."""

import os
import re
import subprocess
import sys
from pathlib import Path

from korg.durable import replace_file
from korg.home import korg_home
from korg.serve.standalone import STATIC, Page, assemble

_HERE = Path(__file__).parent
# Each comes after those that it imports.
_MODULES = [
    STATIC / "js/dom.js",
    *(_HERE / f"{name}.js" for name in ("values", "timeline", "verdict", "main")),
]
_MODULE_SYNTAX = re.compile(r"^(import .*;\n|export )", re.MULTILINE)


def verifier_page() -> Page:
    worker = _joined(_HERE / "korg-verify.mjs", _HERE / "worker.js")
    body = (_HERE / "body.html").read_text("utf-8")
    body += f'<script id="worker" type="text/plain">"use strict";\n{worker}</script>'
    return assemble("korg verifier", body, _HERE / "verifier.css", _joined(*_MODULES))


def open_verifier() -> Path:
    """Write the page, and show it if there is a browser that can run it."""
    path = korg_home().absolute() / "verifier.html"
    replace_file(path, verifier_page().html.encode())
    if sys.platform == "darwin" or any(map(os.getenv, ("BROWSER", "DISPLAY", "WAYLAND_DISPLAY"))):
        # In a process of its own, as some browsers return only when they are closed.
        subprocess.Popen(
            [sys.executable, "-I", "-m", "webbrowser", path.as_uri()],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
    return path


def _joined(*modules: Path) -> str:
    """A page on disk cannot import, so its modules become one script."""
    return "".join(_MODULE_SYNTAX.sub("", path.read_text("utf-8")) for path in modules)
