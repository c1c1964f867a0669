"""Finds a project's installed dependencies and build caches, and lends them to a worktree."""

# mypy: implicit-reexport
from korg.exports import TYPE_CHECKING, lazy_exports

if TYPE_CHECKING:
    from .borrowing import borrow, lender_of, make_room, relative, relocated, set_aside
    from .caches import BuildCaches, cache_sizes
    from .files import (
        LITTER,
        EnvironmentFiles,
        borrowed_paths,
        copied_paths,
        environment_files,
        environment_folders,
        inherited_variables,
        is_virtualenv,
        private_paths,
        walk,
    )
    from .git_history import lend_history
    from .packages import AddedPackages
    from .virtualenv import (
        Interpreter,
        chosen_environment,
        describe_python,
        linked_paths,
        make_shadow,
        package_folders,
        read_virtualenv,
    )
else:
    __getattr__ = lazy_exports(__name__)
