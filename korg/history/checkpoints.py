from korg.history.projects import Project


def seq_named(project: Project, word: str) -> int:
    return int(word)
