"""Finds and runs the command that tests a project, and notices when a change weakens the tests."""
