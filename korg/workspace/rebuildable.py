"""Knows what tools rebuild: dependencies, virtualenvs, build output, caches, logs and litter.

Snapshots protect every other ignored file, so a name that often holds data is not listed here.
"""

import re
from collections.abc import Collection

from korg.patterns import lazy_regex
from korg.workspace.paths import parents, split

# A folder that holds one of these is a virtualenv or a cache, whatever its name.
MARKERS = frozenset({b"pyvenv.cfg", b"conda-meta", b"CACHEDIR.TAG"})

# How the Finder of macOS last showed a folder.
FINDER_FILE = ".DS_Store"

# Only tools use these names.
_TOOL_FOLDERS = frozenset(
    {
        *("node_modules", "bower_components", "jspm_packages", ".pnpm-store", "elm-stuff"),
        *(".venv", "venv", "site-packages", "__pypackages__", ".eggs", ".tox", ".nox", ".pixi"),
        *("__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".hypothesis", ".pytype"),
        *(".cache", ".parcel-cache", ".sass-cache", ".turbo", ".vite", ".angular", ".docusaurus"),
        *(".next", ".nuxt", ".svelte-kit", ".astro", "storybook-static", ".nyc_output", "htmlcov"),
        *(".gradle", ".terraform", ".dart_tool", ".stack-work", "dist-newstyle", "DerivedData"),
        *(
            ".zig-cache",
            "zig-cache",
            "zig-out",
            "CMakeFiles",
            ".ccls-cache",
            ".import_linter_cache",
        ),
    }
)
_TOOL_FILES = frozenset({FINDER_FILE, "Thumbs.db", ".coverage", ".eslintcache", "nohup.out"})
_TOOL_FILE = lazy_regex(r".*\.(py[co]|tsbuildinfo)|\..*\.sw[nop]|.*~|\.#.*|\.coverage\..*")
# These are ordinary words among data, as in `corpus/target/`, and for a folder that `shows_data`.
_USUAL_FOLDERS = frozenset(
    {
        *("build", "_build", ".build", "dist", "target", "obj", "_site", "coverage"),
        *("vendor", "Pods", "cache", "log", "logs"),
    }
)
# Builds do not leave these at the top of their folder: tables, databases, models, scripts, notes
# and keys.
_DATA_FILE = lazy_regex(
    r".*\.([ct]sv|jsonl|ndjson|parquet|feather|arrow|xlsx?|ods|docx?|odt|pptx?|ipynb)(\.gz)?"
    r"|.*\.(db|sqlite3?|duckdb|sql|dump)(\.gz)?"
    r"|.*\.(np[yz]|h5|hdf5|pkl|pth?|ckpt|onnx|gguf|safetensors)"
    r"|.*\.(py|rb|r)|dockerfile"
    r"|(?!readme|change|licen[cs]e|notice).*\.md|(.*[-_ ])?(notes?|todo)(\.txt)?"
    r"|\.env(\..*)?|.*\.(pem|key|p12|jks|keystore)",
    re.IGNORECASE,
)
# Among data these are data too. A log that is named by a number alone is part of a database.
_USUAL_FILE = lazy_regex(r".*\.(o|so|dylib|class)|(?!\d+\.log).*\.log(\.\d+)?")
# What compilers, bundlers and packagers write, by its ending. A program has none.
_ENDINGS = (
    "o obj a lib so dylib dll exe pdb bin elf hex out wasm class jar war aar apk dex beam app "
    "d gch pch gcda gcno lo la mod rlib rmeta hi cmake ninja make stamp cache tmp log info inv "
    "map woff woff2 ttf eot pak asar blockmap doctree pickle mo "
    "whl egg gz br bz2 xz zst tgz tar zip deb rpm dmg appimage aux toc fls fdb_latexmk"
)
# People write these as well as tools, so their size and the files beside them count too.
_SCRIPTS = (".js", ".mjs", ".cjs", ".ts", ".mts", ".cts")
_WEB = (*_SCRIPTS, ".css", ".html")
_MOST_BYTES_BY_HAND = 256 << 10
# Nobody puts more files than this in one folder by hand.
MOST_BY_HAND = 100
_OUTPUT_ENDINGS = frozenset(_ENDINGS.split())
_OUTPUT_FILE = lazy_regex(
    r"\..*|.*(manifest|licen[cs]e).*|(readme|change|notice|sitemap|stats\.|package\.json).*"
    r"|cmake.*|compile_commands\.json|.*\.so(\.\d+)+"
    r"|.*\.(min|bundle|chunk)\.(js|css)|.*\.d\.[mc]?ts"
    # A bundler puts a hash in the name.
    r"|.*[.-](?=[a-z_]*\d)(?=\d*[a-z])\w{8,}\.\w+",
    re.IGNORECASE,
)
# In a folder such as `build`, tools fill these with copies of sources and with reports.
_OUTPUT_FOLDER = lazy_regex(
    r"\..*|_.*|(lib|bdist|temp)(\..*)?|(test-)?classes|generated.*|.*reports?|test-results|maven-.*"
    r"|intermediates|outputs|kotlin|resources|tmp|debug|release|testing|html|meson-.*|.*\.app",
    re.IGNORECASE,
)
# These hold other people's sources, which look as hand-made as the user's own.
_VENDORED = frozenset({"vendor", "Pods"})
# Tools write files of any name in these.
_MIXED = _VENDORED | {"obj", "_site", "coverage", "cache", "log", "logs"}
# These come and go so often that no message names them.
_NOISE = {"__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", FINDER_FILE}


def is_noise(path: str) -> bool:
    return path.endswith(".pyc") or not _NOISE.isdisjoint(path.split("/"))


def is_rebuildable(path: str) -> bool:
    """Whether a tool rebuilds the ignored `path`, going by its names. Folders end in "/".

    A scan also knows the `MARKERS`, so ask `Meta.is_rebuildable` about what a snapshot left out.
    """
    *folders, name = path.split("/")
    return any(map(is_rebuilt_folder, folders)) or is_rebuilt_file(name)


def output_folder(path: str) -> str | None:
    """The outermost folder above `path` with a name such as `build`."""
    return next((up for up in parents(path) if is_rebuilt_folder(split(up)[1])), None)


def is_rebuilt_folder(name: str, *, among_data: bool = False) -> bool:
    """`among_data` is for a folder that no rule singles out, where only tools' own names count."""
    if name in _TOOL_FOLDERS or name.endswith(".egg-info") or name.startswith("cmake-build-"):
        return True
    return not among_data and name in _USUAL_FOLDERS


def shows_data(folder: str, name: str, *, is_folder: bool) -> bool:
    """Whether the entry `name` shows that a `folder` with a name such as `build` holds data."""
    # Experiments keep each run's results in a folder below `logs`.
    return folder in ("log", "logs") if is_folder else bool(_DATA_FILE.fullmatch(name))


def may_hold_hand_made(folder: str) -> bool:
    """Whether a `folder` in one such as `build` is worth a look for what no tool wrote."""
    *above, name = folder.removesuffix("/").split("/")
    is_tools = is_rebuilt_folder(name, among_data=True) or _OUTPUT_FOLDER.fullmatch(name)
    return not is_tools and _VENDORED.isdisjoint(above)


def hand_made(folder: str, names: Collection[str]) -> set[str]:
    """Those of all `names` in a folder such as `build` that tools do not give their output."""
    folders = folder.split("/")
    found = {name for name in names if _is_hand_made(folders, name)}
    web = set(filter(is_web_file, found))
    if len(web) > MOST_BY_HAND:
        return found - web
    # A compiler leaves a source map or declarations beside what it writes.
    present = set(names) if web else set()
    return found - {n for n in web if {f"{n}.map", n.removesuffix("js") + "d.ts"} & present}


def is_web_file(path: str) -> bool:
    """Whether it is JavaScript, TypeScript, CSS or HTML, of which a name tells no author."""
    return path.endswith(_WEB)


def is_bundle(path: str, size: int) -> bool:
    return size > _MOST_BYTES_BY_HAND and is_web_file(path)


def is_shipped_script(path: str) -> bool:
    """Whether it lies where a bundler writes by default, which may be all that it writes."""
    return path.endswith(_SCRIPTS) and "dist" in path.split("/")


def _is_hand_made(folders: list[str], name: str) -> bool:
    _, dot, ending = name.lower().rpartition(".")
    if (dot and ending in _OUTPUT_ENDINGS) or is_rebuilt_file(name):
        return False
    if _DATA_FILE.fullmatch(name):
        return True
    return bool(dot) and _MIXED.isdisjoint(folders) and not _OUTPUT_FILE.fullmatch(name)


def is_rebuilt_file(name: str, *, among_data: bool = False) -> bool:
    if name in _TOOL_FILES or _TOOL_FILE.fullmatch(name):
        return True
    return not among_data and bool(_USUAL_FILE.fullmatch(name))
