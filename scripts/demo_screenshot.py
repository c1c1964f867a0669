"""Run the real demo, and draw what it printed as docs/images/demo.svg."""

import io
import os
import re
import subprocess
import sys
from pathlib import Path

from rich.console import Console
from rich.text import Text

WIDTH = 96

printed = subprocess.run(
    [sys.executable, "-m", "korg", "demo"],
    env=os.environ | {"FORCE_COLOR": "1", "COLUMNS": str(WIDTH), "TERM": "xterm-256color"},
    capture_output=True,
    text=True,
    check=True,
).stdout
console = Console(record=True, width=WIDTH, file=io.StringIO())
console.print(Text.from_ansi(printed.rstrip()), no_wrap=True, overflow="ellipsis")
picture = Path(__file__).parents[1] / "docs/images/demo.svg"
picture.parent.mkdir(exist_ok=True)
svg = console.export_svg(title="korg demo", unique_id="demo")
# The picture must not make a reader's browser fetch a font.
picture.write_text(re.sub(r"@font-face \{.*?\}", "", svg, flags=re.DOTALL))
