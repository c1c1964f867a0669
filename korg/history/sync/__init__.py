"""Copying histories between machines through a git remote. docs/sync.md gives the layout."""
