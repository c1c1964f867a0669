"""Copying histories between machines through a git remote. docs/formats.md gives the layout."""
