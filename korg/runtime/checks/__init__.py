"""The command that says whether a change works: finding it, running it, keeping it honest."""
