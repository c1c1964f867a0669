"""Finds a project's installed dependencies and build caches, and lends them to a worktree."""
