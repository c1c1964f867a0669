"""Reads a `sandbox-exec` command line, and says what its profile would allow.

It knows only words that published, working profiles use, and refuses any other. It follows what
their authors measured: the last matching rule wins, a rule with a filter beats one without, a rule
that names an operation beats a wildcard, and `(deny default)` leaves some operations open.
"""

import re
from pathlib import PurePosixPath

OPERATIONS = """
    default file-read* file-read-data file-read-metadata file-read-xattr file-write* file-write-data
    file-write-create file-write-unlink file-ioctl file-link file-clone process-exec process-fork
    process-info* signal sysctl-read sysctl-write mach-lookup iokit-open ipc-posix-sem ipc-posix-shm
    pseudo-tty system-socket system-fcntl network-bind network-inbound network-outbound
""".split()  # noqa: SIM905
OPEN_BY_DEFAULT = ("file-link", "file-clone", "process-info*", "system-fcntl")
# Filters that compare their arguments with the fact of the same name.
STRINGS = ("sysctl-name", "global-name", "extension", "iokit-registry-entry-class")
WORDS = {
    "target": ("self", "same-sandbox"),
    "vnode-type": ("DIRECTORY",),
    "socket-domain": ("AF_UNIX", "AF_SYSTEM"),
    "socket-protocol": ("2",),
    "fcntl-command": ("80", "110"),
}
TOKEN = re.compile(r'\s+|;[^\n]*|([()]|#?"[^"\n]*"|[\w*-]+)')


def parse(text):
    stack, at = [[]], 0
    while at < len(text):
        token = TOKEN.match(text, at)
        assert token, f"cannot read {text[at : at + 20]!r}"
        at = token.end()
        if token[1] == "(":
            stack.append([])
        elif token[1] == ")":
            assert len(stack) > 1, "a bracket closes nothing"
            form = stack.pop()
            stack[-1].append(form)
        elif token[1]:
            stack[-1].append(token[1])
    assert len(stack) == 1, "a bracket stays open"
    return stack[0]


class Profile:
    def __init__(self, argv):
        end = argv.index("--")
        _, flag, self.text, *definitions = argv[:end]
        assert flag == "-p"
        assert all(word.startswith("-D") for word in definitions)
        self.parameters = dict(word[2:].split("=", 1) for word in definitions)
        self.command = argv[end + 1 :]
        version, *forms = parse(self.text)
        assert version == ["version", "1"]
        self.rules = []
        for action, *rest in forms:
            names = [word for word in rest if isinstance(word, str)]
            assert action in ("allow", "deny")
            assert names
            assert names == rest[: len(names)]
            assert {*names} <= {*OPERATIONS}, f"unknown operation in {names}"
            self.rules.append((action == "allow", names, [*map(self.filter, rest[len(names) :])]))

    def allows(self, operation, path=None, **facts):
        assert operation in OPERATIONS
        facts = {name.replace("_", "-"): value for name, value in facts.items()}
        facts["path"] = str(path or "")
        wildcards = [name for name in OPERATIONS if operation.startswith(name.rstrip("*") + "-")]
        for name in (operation, *wildcards, *["default"] * (operation not in OPEN_BY_DEFAULT)):
            rules = [(allow, tests) for allow, names, tests in self.rules if name in names]
            verdicts = [allow for allow, tests in rules if not tests]
            verdicts += [allow for allow, tests in rules if any(test(facts) for test in tests)]
            if verdicts:
                return verdicts[-1]
        return True

    def string(self, form):
        if isinstance(form, list):
            assert form[0] == "param"
            return self.parameters[self.string(*form[1:])]
        assert form.startswith('"')
        return form[1:-1]

    def filter(self, form):
        match form:
            case ["require-all", *parts]:
                tests = [*map(self.filter, parts)]
                return lambda facts: all(test(facts) for test in tests)
            case ["literal" | "subpath" as kind, value]:
                path = self.string(value)
                assert path == str(PurePosixPath("/", path)), f"{path!r} would match nothing"
                below = path.rstrip("/") + "/" if kind == "subpath" else "\0"
                return lambda facts: facts["path"] == path or facts["path"].startswith(below)
            case ["regex", pattern] if pattern.startswith('#"'):
                compiled = re.compile(pattern[2:-1])
                return lambda facts: compiled.search(facts["path"])
            case ["local" | "remote" as end, "ip" | "udp" as protocol, address]:
                # No other host, and no range of ports, compiles.
                wanted = re.fullmatch(r"(\*|localhost):(\*|[1-9]\d{0,4})", self.string(address))
                assert wanted, f"{address} is no address"
                return lambda facts: (
                    end in facts
                    and protocol in ("ip", facts.get("protocol"))
                    and all(wanted[n + 1] in ("*", str(facts[end][n])) for n in (0, 1))
                )
            case ["sysctl-name-prefix", value]:
                prefix = self.string(value)
                return lambda facts: facts.get("sysctl-name", "").startswith(prefix)
            case [kind, value] if kind in STRINGS:
                text = self.string(value)
                return lambda facts: facts.get(kind) == text
            case [kind, *words] if words and {*words} <= {*WORDS.get(kind, ())}:
                return lambda facts: facts.get(kind) in words
        raise AssertionError(f"unknown filter {form}")
