import subprocess
import sys

# uvicorn asks for the loop after it has made the server's coroutine, and before it runs it.
INTERRUPTED_EARLY = """
import signal, uvicorn
from korg.loopback import listen, run

signal.signal(signal.SIGINT, signal.default_int_handler)
uvicorn.Config.get_loop_factory = lambda self: signal.raise_signal(signal.SIGINT)
with listen(0) as listener:
    try:
        run(lambda scope, receive, send: None, listener)
    except KeyboardInterrupt:
        print("interrupted")
"""


def test_ctrl_c_before_the_loop_runs_stops_the_server_without_a_warning():
    command = [sys.executable, "-c", INTERRUPTED_EARLY]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60, check=False)
    assert (done.stdout, done.stderr) == ("interrupted\n", "")
