"""A temporary bare copy of a remote that is not trusted. Nothing is checked out or asked."""

from korg.history.proof.bare_git import BareGit


class Mirror(BareGit):
    def fetch(self, remote: str, *, sha256: bool) -> None:
        object_format = "sha256" if sha256 else "sha1"
        self.run("init", "--bare", "--template=", f"--object-format={object_format}")
        refs = ("+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*")
        self.run("fetch", "--quiet", "--no-recurse-submodules", "--", remote, *refs)

    def history(self) -> dict[str, list[str]]:
        """The parents of each commit that a branch or tag leads to."""
        lines = self.run("rev-list", "--parents", "--all").splitlines()
        return {commit: parents for commit, *parents in map(str.split, lines)}

    def file_holding(self, commit: str, text: str) -> str | None:
        found = self.run("grep", "--no-color", "-lzIF", "-e", text, commit, "--", allowed=1)
        return found.split("\0")[0].removeprefix(f"{commit}:") or None

    def date(self, commit: str) -> str:
        return self.run("rev-list", "-1", "--format=%cI", commit, "--").split("\n")[1]
