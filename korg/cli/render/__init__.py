"""How history looks on a terminal and in a pipe."""
