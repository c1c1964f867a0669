from contextlib import ExitStack

import pytest

from tests.support.folders import write
from tests.support.sessions import PlainSession, toolbox


@pytest.fixture
def tools(folder):
    """Write files to the project, and get a function that calls its tools."""
    with ExitStack() as stack:

        def prepare(content, **options):
            write(folder, content)
            session = PlainSession(stack.enter_context(toolbox(folder, **options)), steps=10_000)
            return lambda tool, **args: session.use(tool, args)

        yield prepare
