"""korg: the flight recorder, undo button and proof for AI coding agents."""

__version__ = "0.2.0"
