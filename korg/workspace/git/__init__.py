"""Reads the user's git repository, and writes korg's own throwaway checkouts."""

# mypy: implicit-reexport
from korg.exports import TYPE_CHECKING, lazy_exports

if TYPE_CHECKING:
    from .checkout import check_out, prepare_repository, remove_all
    from .commit_range import SUBMODULE, CommitRange, read_commit_range
    from .commits import Commit, commits_around, reach_of
    from .copies import CopiedFile, GitCopies, GitCopy, copy_file
    from .layout import GIT_NAME, IMMUTABLE, alternates_in, held_objects, list_files, place_in
    from .refs import MovedRef, lost_commits, moved_refs
    from .searching import copies_holding
    from .usergit import GlobalExcludes, Indexes, Repository, ask_git, has_git
else:
    __getattr__ = lazy_exports(__name__)
