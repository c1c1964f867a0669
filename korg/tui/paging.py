"""Which rows the stream holds: the newest page, and as many older ones as were asked for."""

from korg.board import Board
from korg.board.shapes.ledger import Filter, Page

PAGE_ROWS = 120

# While the user reads further back than this, new events wait.
_PAGES_KEPT_FRESH = 8


def with_older(board: Board, wanted: Filter, held: Page) -> Page:
    if held.older is None:
        return held
    page = board.rows(wanted, held.older, PAGE_ROWS)
    return Page(page.rows + held.rows, page.older)


def around(board: Board, wanted: Filter, seq: int) -> Page:
    return board.rows(wanted, seq + PAGE_ROWS // 2, PAGE_ROWS)


def newest(board: Board, wanted: Filter, held: Page) -> Page:
    """For following. What a long search has already found further back is kept."""
    page = board.rows(wanted, None, PAGE_ROWS)
    searched_further = page.older is not None and (held.older or 0) < page.older
    if wanted.text and held.rows and searched_further and len(page.rows) < PAGE_ROWS:
        found = [row for row in held.rows if row.seq < (page.older or 0)]
        return Page(found + page.rows, held.older)
    return page


def renewed(board: Board, wanted: Filter, held: Page) -> Page | None:
    """All of `held` read again, as a rewind changes old rows too. None if that is too much."""
    if len(held.rows) > _PAGES_KEPT_FRESH * PAGE_ROWS:
        return None
    oldest = min((row.seq for row in held.rows), default=0)
    page = board.rows(wanted, None, PAGE_ROWS)
    for _ in range(_PAGES_KEPT_FRESH):
        if page.older is None or page.older <= oldest:
            return page
        page = with_older(board, wanted, page)
    return None
