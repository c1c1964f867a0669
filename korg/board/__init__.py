"""What the dashboards share: views of a project's history, and the actions on it."""

from korg.board.board import Board
from korg.runtime.run import Launch

__all__ = ["Board", "Launch"]
