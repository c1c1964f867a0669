"""Changes the user's files: rewind, redo, undo, path restore and landing."""
