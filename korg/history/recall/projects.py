"""Searching one project, or all of them."""

from korg.errors import KorgError
from korg.history.project.projects import Project, store_paths
from korg.history.read.timeline import Timeline
from korg.history.recall.cache import Opener, with_index
from korg.history.recall.documents import Document, read_document
from korg.history.recall.query import Answer, Hit
from korg.history.recall.ranking import Match, Search
from korg.history.recall.updating import catch_up
from korg.history.recall.words import snippet
from korg.text import count


def recall(project: Project, search: Search) -> Answer:
    return search.answer(_matches(project, search))


def recall_everywhere(search: Search) -> Answer:
    """A store that cannot be read is named in a note, and stops no other."""
    matches = []
    for path in store_paths():
        try:
            with Project(path) as project:
                matches += _matches(project, search)
        except (KorgError, OSError) as error:
            search.notes.append(f"{path.name} was not searched: {error}")
    return search.answer(matches)


def _matches(project: Project, search: Search) -> list[Match]:
    ledger, place = project.ledger, str(project.root)

    def consult(opened: Opener) -> list[tuple[Document, float, float]]:
        if left := catch_up(opened, ledger, search.deadline, search.progress):
            search.notes.append(
                f"The newest {count(left, 'event')} in {place} are not indexed yet. Ask again."
            )
        return search.matches(opened, place)

    if damage := ledger.progress().damage:
        search.notes.append(f"The ledger of {place} was searched up to its damage: {damage}.")
    found, timeline, matches = with_index(project, consult), Timeline(ledger), []
    for document, bm25, likeness in found:
        # What is shown comes from the ledger, so it never holds what a blob no longer does.
        if read := read_document(ledger.event(document.seq), ledger.blobs):
            (seq, session, agent, tool, timestamp, _), text = read
            shown, abandoned = snippet(text, search.query.text), not timeline.is_live(seq)
            hit = Hit(seq, 0, session, agent, tool, timestamp, shown, abandoned, place)
            matches.append(Match(hit, bm25, likeness))
    return matches
