"""Plays `korg demo` on a bundled sample project."""
