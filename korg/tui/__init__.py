"""The dashboard in a terminal. It shows a board, and acts through it."""
