"""Anchors: an event's hash, witnessed outside the chain by a git commit or a time stamp."""
