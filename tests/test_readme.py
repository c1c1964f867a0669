"""The README's transcript is run, and its links lead somewhere."""

import re
import shutil
import subprocess
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_the_readme_transcript_holds(folder):
    shutil.copytree(ROOT / "examples", folder / "examples")
    [transcript] = re.findall(r"```console\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)
    exchanges = re.findall(r"^\$ (.*)\n((?:[^$].*\n)*)", transcript, re.MULTILINE)
    codes = []
    for command, expected in exchanges:
        done = subprocess.run(command, shell=True, cwd=folder, capture_output=True, text=True)
        assert done.stdout.startswith(expected.rstrip("\n")), done.stdout + done.stderr
        codes.append(done.returncode)
    assert codes == [0, 0, 1]


def test_every_link_in_the_docs_leads_to_a_file():
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]:
        for target in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"
