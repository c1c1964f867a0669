"""`python -m korg.history.sessions.ahead ROOT` fills the cache before a user waits for it."""

import sys
from pathlib import Path

from korg.history.project import find_project
from korg.history.sessions.folds import summarise_sessions
from korg.history.sessions.prompt_list import list_prompts
from korg.history.sessions.reading import LISTED, latest_sessions
from korg.history.sessions.status import last_session

if __name__ == "__main__":
    with find_project(Path(sys.argv[1])) as project:
        last_session(project)
        list_prompts(project, limit=LISTED, brief=True)
        summarise_sessions(project, latest_sessions(project, LISTED))
