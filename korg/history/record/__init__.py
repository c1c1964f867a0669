"""Records prompts and steps, each with a snapshot of the folder."""
