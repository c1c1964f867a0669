"""Anchors: an event's hash, witnessed outside the chain by a git commit or a time stamp."""

# mypy: implicit-reexport
from korg.exports import TYPE_CHECKING, lazy_exports

if TYPE_CHECKING:
    from .authority import public_name, request_token
    from .files import GIT_TIP, RFC3161, add_anchors, distinct, load_anchors
    from .remotes import PROTOCOLS, commit_of, is_path, remote_of
    from .tokens import BadToken, Token, load_roots
else:
    __getattr__ = lazy_exports(__name__)
