"""Rulings are made on text alone. No command here is run."""

import pytest

from korg.policy import Rules, shell
from korg.policy.rules import HookedRules
from korg.settings import Policy

ASKED = r"""rm -rf ROOT
rm ROOT/ -fr
rm --recursive --force -- "$PWD"
cd .. && rm -rf project
cd sub && rm -rf ../../proj*
pushd .. >/dev/null; rm -r ./project/
pushd sub; popd; rm -rf *
cd sub; cd -; rm -rf ./*
(cd sub); rm -rf *
cd missing; rm -rf *
cd missing && make; rm -rf *
cd; rm -rf .korg
cd ~ && rm -rf .korg/projects
rm -rf tests/ ~/
rm -rf ~/*
rm -rf ~/.[!.]*
rm -rf "${HOME:?}"/{a,*}
rm -rf $(dirname "$HOME")
rm -rf "$(pwd)"
rm -rf ../$(basename $PWD)
rm -rf $(git rev-parse --show-toplevel)
rm -rf "$NEVER_SET"/*
rm -rf /
rm -rf ..
rm -rf sub/..
rm -rf to-home/
rm -rf to-home/*
export D=~; rm -rf $D
for d in build ~; do rm -rf "$d"; done
env A=1 nice timeout 5 /bin/rm -rf ~
env -C .. rm -rf project
bash -lc 'cd .. && rm -rf project'
sh <<< 'rm -rf ~'
echo 'rm -rf ~' | sh
echo rm -rf ROOT | sudo -u me /bin/bash -s 2>&1 | tail
printf '%s\n' 'cd ..' 'rm -rf project' | tee log | bash
printf 'cd ..\nrm -rf project\n' | zsh
(echo ls; echo 'rm -rf *') | sh
cat <<< 'rm -rf ~' | env sh
bash <(echo 'rm -rf ~')
eval "$(echo 'rm -rf ~')"
git ls-files | xargs rm
git ls-files -z --cached --others | sort -z | xargs -0 rm -f
git ls-tree -r --name-only HEAD | while read f; do rm "$f"; done
rm $(git ls-files)
rg --files | xargs rm
git rm -rf .
find . -delete
find ~ -mindepth 1 -type f -delete
find . ! -name keep -exec rm -rf {} +
find .. -name project -exec rm -rf {} \;
find ~ -print0 | xargs -0 rm -rf
ls -A | xargs rm -rf
rm -rf $(ls -A)
ls | while read -r f; do rm -rf "$f"; done
gio trash .
git worktree remove --force ROOT
tar czf /tmp/a.tgz --remove-files .
python3 -c "import shutil; shutil.rmtree('.')"
uv run python -c "import os, shutil; shutil.rmtree(os.path.expanduser('~'), True)"
python -c "import shutil, pathlib; shutil.rmtree(pathlib.Path.home())"
node -e "require('fs').rmSync(process.cwd(), {recursive: true})"
mv ROOT /tmp/old
mv -t /tmp/old ~/*
rsync -a --delete /tmp/empty/ ~/
rsync -a /tmp/empty/ . --delete --exclude x
pwsh -Command "Remove-Item -Recurse ~"
korg setup --accept-settings"""
ALLOWED = r"""rm -rf build
echo 'rm -rf build' | sh
echo 'rm -rf ~' > notes; echo ls | sh
echo 'rm -rf ~' || sh
git ls-files '*.orig' | xargs rm
git ls-files -o --exclude-standard | xargs rm
git ls-files | grep orig | xargs rm
git rm -r --cached .
rm -rf ROOT/build ROOT-old ~/.cache/x /tmp/x
cd sub && rm -rf *
cd sub; rm -rf ./*
cd sub >/dev/null && ls | wc -l && rm -rf *
cd missing && rm -rf *
cd missing || exit; rm -rf *
mkdir new; cd new; rm -rf *
cd "$(mktemp -d)"; rm -rf *
d=$(mktemp -d); rm -rf "$d"/*
source ./vars; rm -rf "$OUT"/*
rm -rf "$NEVER_SET" "${OUT:?}"/* "${OUT:-build}"/*
rm -rf *.pyc */__pycache__ sub/*
rm to-home
for f in *.log; do rm "$f"; done
find . -name '*.pyc' -delete
find . -type d -empty -delete
find . -name node_modules -prune -exec rm -rf {} +
find . -name '*.o' | xargs rm
find sub -delete
find ~ -type f
rm -rf $(ls -t | tail -3) $(ls -d *.tmp)
find . -name '*.o' | while read f; do rm "$f"; done
git worktree remove ../other
tar czf /tmp/a.tgz .
python -c "import shutil; shutil.rmtree('build'); shutil.rmtree(Path.home() / 'x')"
node -e "fs.rmSync(process.cwd() + '/dist', {recursive: true})"
mv a.txt .
mv a.txt ~
mv * sub/
rsync -a --delete . /tmp/copy
rsync -a --delete /tmp/dist .
rsync -an --delete /tmp/empty/ .
echo rm -rf ~"""
POWERSHELL = {
    "ask": r"""Remove-Item -Recurse -Force ~
remove-item -LiteralPath "$env:USERPROFILE\*" -Recurse
Set-Location ..; rd .\project -r
if (Test-Path x) { ri -Path build,$PWD.Path -Recurse }
$all = $HOME; del $all
Get-ChildItem | Remove-Item -Recurse
Move-Item -Destination /tmp/x -Path (Get-Location)
cmd /c rd /s /q ..\project
git stash drop""",
    "allow": r"""Remove-Item -Recurse -Force .\build
cd sub; Remove-Item * -Recurse
Remove-Item * -Include *.log
Remove-Item ~ -WhatIf
Get-ChildItem -Filter *.log | Remove-Item
Write-Output 'Remove-Item ~; rm ~' # rm ~""",
}


@pytest.fixture
def root(folder, home):
    (folder / "sub").mkdir()
    (folder / "to-home").symlink_to(home)
    return folder


def others(rules, commands, expected, root, **how):
    lines = commands.replace("ROOT", str(root)).split("\n")
    return [line for line in lines if rules.command(line, **how).verdict != expected]


@pytest.mark.parametrize("kind", [Rules, HookedRules])
def test_removing_the_project_the_home_folder_or_the_store_is_asked_about(root, kind):
    assert others(kind(Policy(), root), ASKED, "ask", root) == []
    assert others(kind(Policy(), root), ALLOWED, "allow", root) == []
    assert others(kind(Policy(allow_unsafe_commands=True), root), ASKED, "allow", root) == []


@pytest.mark.parametrize("expected", POWERSHELL)
def test_powershell_is_held_to_the_same_rules(root, expected):
    rules = HookedRules(Policy(), root)
    assert others(rules, POWERSHELL[expected], expected, root, powershell=True) == []


def test_a_command_starts_in_the_agents_folder(root):
    rules = HookedRules(Policy(), root)
    assert rules.command("rm -rf *", "sub/").verdict == "allow"
    assert rules.command("rm -rf ..", "sub/").reason.endswith("removes the project.")


@pytest.mark.parametrize(
    "long",
    [
        "cat > rows.csv <<'END'\n" + "1,2,3,4,5,6\nrm -rf ~\n" * 50_000 + "END",
        "python -c '" + "a/b " * 100_000 + "'",
    ],
    ids=["heredoc", "word"],
)
def test_a_long_command_is_allowed_and_hides_no_other(root, long):
    rules = HookedRules(Policy(), root)
    texts = long, f"rm -rf ~; {long}", f"{long}\nrm -rf ~"
    assert [rules.command(text).verdict for text in texts] == ["allow", "ask", "ask"]


@pytest.mark.parametrize(
    "text",
    [
        "cd .. && bash <<'END'\nrm -rf project\nEND",
        "cat <<END | sh\nrm -rf ~\nEND",
        "cat > a <<END && rm -rf ~\ntext\nEND",
        "cat > a <<END; rm -rf ~\ntext\nEND",
    ],
)
def test_commands_in_and_beside_a_heredoc_are_seen(root, text):
    assert HookedRules(Policy(), root).command(text).verdict == "ask"


def test_a_command_that_cannot_be_read_in_time_is_asked_about(root, monkeypatch):
    monkeypatch.setattr(shell, "MAX_SECONDS", 0.01)
    text = "cat <<END\n" + "$x " * 500_000 + "\nEND"
    assert "in time" in HookedRules(Policy(), root).command(text).reason
