"""The commands in the manual print what it shows, and its links lead somewhere.

Each command of a `console` block runs in bash on a terminal. Times, sizes, ports, ids and hashes
may differ from the page, a line `...` stands for any lines, and `^C` stops a server once it
answers. Any other command must exit with 0, unless the output that is shown starts with a cross.
"""

import os
import re
import shutil
from pathlib import Path

import httpx
import pexpect

from tests.support.model_server import ModelServer
from tests.support.terminals import unstyled

ROOT = Path(__file__).parents[1]
README = ROOT / "README.md"
PAGES = sorted(ROOT.glob("docs/*.md"))
FENCED = re.compile(r"^```(\w*)\n(.*?)^```$", re.DOTALL | re.MULTILINE)
VARIES = re.compile(
    r"(\w{3} )?\d\d? [A-Z][a-z]{2}( \d{4})?\b|\d\d:\d\d(:\d\d \S+,)?"  # dates and times
    r"|\d[\d.,]* (s|kB|MB|MiB)\b"
    r"|\b[0-9a-f]{8}[0-9a-f-]*"
    r"|(localhost|127\.0\.0\.1):\d+|token=\S+"
)


def links(page):
    return re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", FENCED.sub("", page.read_text()))


def anchors(page):
    headings = re.findall(r"^#+ (.*)", FENCED.sub("", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def transcripts(page):
    return [text for kind, text in FENCED.findall(page.read_text()) if kind == "console"]


def pattern(shown):
    lines = VARIES.sub("*", shown).splitlines()
    return "".join(r"(.*\n)*" if line == "..." else re.escape(line) + r" *\n" for line in lines)


def run(command, folder, interrupt):
    environment = os.environ | {"TERM": "dumb", "COLUMNS": "400", "LINES": "50"}
    with pexpect.spawn(
        "bash", ["-c", command], 90, cwd=folder, env=environment, echo=False
    ) as child:
        printed = b""
        if interrupt:
            child.expect("Ctrl-C.*\n")
            printed = child.before + child.after + b"^C\n"
            [url] = re.findall(r"http://127[\d.:]+", printed.decode())
            httpx.get(url, timeout=90, trust_env=False).raise_for_status()
            child.sendintr()
        printed += child.read()
        return unstyled(printed.decode()).replace("\r\n", "\n"), child.wait()


def play(transcript, folder):
    """Runs a console block, and returns the folder in which it ends."""
    home = os.environ["HOME"]
    assert transcript.startswith("$ ")
    for exchange in re.split(r"^\$ ", transcript, flags=re.MULTILINE)[1:]:
        command, _, shown = exchange.partition("\n")
        interrupt = "^C" in shown.splitlines()
        printed, code = run(command, folder, interrupt)
        printed = printed.replace(home, "/home/you")
        assert re.fullmatch(pattern(shown), VARIES.sub("*", printed)), f"$ {command}\n{printed}"
        assert code == (130 if interrupt else int(shown.startswith("✗"))), command
        if entered := re.search(r"\bcd ~/(\S+)$", command):
            folder = Path(home, entered[1])
    return folder


def test_the_readme_transcript_holds(folder):
    shutil.copytree(ROOT / "examples", folder / "examples")
    [transcript] = transcripts(README)
    play(transcript, folder)


def test_the_tutorial_holds_and_each_guide_opens_where_it_ends(home, tmp_path, monkeypatch):
    folder = home
    for transcript in transcripts(ROOT / "docs" / "tutorial.md"):
        folder = play(transcript, folder)
    after_the_tutorial = shutil.copytree(home, tmp_path / "saved")

    listed = README.read_text().partition("**Guides**")[2].partition("**Reference**")[0]
    guides = re.findall(r"\]\((docs/.*?)\)", listed)
    assert len(guides) >= 10
    with ModelServer([], models=["qwen2.5-coder:7b"]) as server:
        monkeypatch.setenv("OLLAMA_BASE_URL", server.url)
        for guide in guides:
            opening = (ROOT / guide).read_text().partition("\n## ")[0]
            kind, transcript = FENCED.findall(opening)[0]
            assert kind == "console", guide
            play(transcript, folder)
            shutil.rmtree(home)
            shutil.copytree(after_the_tutorial, home)


def test_every_link_leads_to_a_file_and_a_heading():
    broken = []
    for page in [*ROOT.glob("*.md"), *PAGES]:
        for path, anchor in links(page):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name} links to {path}#{anchor}")
    assert not broken, "\n".join(broken)


def test_the_readme_links_each_page_once():
    linked = [ROOT / path for path, _ in links(README) if re.fullmatch(r"docs/.*\.md", path)]
    assert sorted(linked) == PAGES


def test_every_page_that_the_source_cites_exists():
    folders = ("korg", "korg_bridge", "benchmarks", "scripts", "action", "examples")
    missing = [
        f"{file.relative_to(ROOT)} cites {cited}"
        for file in [ROOT / "action.yml", *(f for top in folders for f in (ROOT / top).rglob("*"))]
        if file.suffix in {".py", ".js", ".mjs", ".md", ".sh", ".yml"}
        for cited in re.findall(r"docs/[\w-]+\.md", file.read_text())
        if not (ROOT / cited).exists()
    ]
    assert not missing, "\n".join(missing)


def test_every_file_that_the_architecture_page_names_exists():
    named = re.findall(r"`([\w/]+\.(?:py|js))`", (ROOT / "docs/architecture.md").read_text())
    files = {name for name in named if name != "__init__.py" and "NAME" not in name}
    assert len(files) > 20
    assert [name for name in files if not (ROOT / "korg" / name).exists()] == []
