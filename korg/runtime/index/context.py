"""The index as text for a persona's prompt."""

from korg.history.project.projects import Project
from korg.runtime.index.search import CodeHit, IndexSearch, search_index
from korg.runtime.index.updating import lines_of
from korg.settings import Settings
from korg.text import count, one_line

MAX_CODE = 5000
MAX_MAP = 4000

_BLOCKS = 5
_MAX_BLOCK = 1500
_MAX_LINE = 300
# A campaign does not wait for all the vectors of a large project. `korg index` makes the rest.
_MOST_EMBEDDED = 2000


def relevant_code(project: Project, tree: str, task: str, settings: Settings) -> str:
    """The blocks that best match `task`, or "" if none does."""
    shown: list[CodeHit] = []
    text = ""
    for hit in _consult(project, tree, task, settings).hits:
        if any(_overlap(hit, other) for other in shown):
            continue
        excerpt = _excerpt(project, hit)
        if len(shown) == _BLOCKS or len(text) + len(excerpt) > MAX_CODE:
            break
        shown.append(hit)
        text += excerpt
    return text.rstrip()


def repository_map(project: Project, tree: str, task: str, settings: Settings) -> str:
    """Files and their definitions by folder. What bears on `task` comes first and is cut last."""
    findings = _consult(project, tree, task, settings)
    outline = findings.outline
    others = sorted(outline, key=lambda path: (not outline[path], path.count("/"), path))
    paths = list(dict.fromkeys([*(hit.path for hit in findings.hits), *others]))
    places = {(hit.path, hit.block): place for place, hit in enumerate(findings.hits)}
    folders: dict[str, list[str]] = {}
    room, rest = MAX_MAP, []
    for done, path in enumerate(paths):
        blocks = sorted(outline[path], key=lambda block: places.get((path, block), len(places)))
        folder, _, name = path.rpartition("/")
        heading = one_line(f"{folder or '.'}/")
        names = ", ".join(block.name for block in blocks)
        line = one_line(f"  {name}: {names}" if names else f"  {name}", _MAX_LINE)
        room -= len(line) + 1 + (0 if heading in folders else len(heading) + 1)
        if room < 0:
            rest = [f"[and {count(len(paths) - done, 'more file')}]"]
            break
        folders.setdefault(heading, [heading]).append(line)
    return "\n".join([*(line for lines in folders.values() for line in lines), *rest])


def _consult(project: Project, tree: str, task: str, settings: Settings) -> IndexSearch:
    return search_index(project, tree, task, settings, most_embedded=_MOST_EMBEDDED)


def _overlap(one: CodeHit, other: CodeHit) -> bool:
    a, b = one.block, other.block
    return one.blob == other.blob and a.first <= b.last and b.first <= a.last


def _excerpt(project: Project, hit: CodeHit) -> str:
    name, first, last = hit.block
    code = "\n".join(lines_of(project.store.read_blob(hit.blob))[first - 1 : last])
    if len(code) > _MAX_BLOCK:
        code = f"{code[:_MAX_BLOCK]}\n[the rest is left out]"
    heading = one_line(f"{hit.path}:{first}-{last} {name}".rstrip(), _MAX_LINE)
    return f"{heading}\n{code}\n\n"
