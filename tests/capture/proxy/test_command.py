import json
import os
import signal
import threading
from pathlib import Path

import pytest

from korg.capture.proxy.forwarding import upstream_url
from korg.errors import KorgError
from tests.support.projects import fields, start_korg
from tests.support.proxying import Client, Served, data, whole

CHAT = "/v1/chat/completions"
# Of no shape that the ledger's own redaction knows.
KEYS = BEARER, HEADER, QUERY = "zq81/mvk27xw", "hh-5092", "qq77plumtree"


def delta(**message):
    return data({"choices": [{"delta": message}]})


def test_no_key_is_kept_or_shown_and_ctrl_c_closes_what_is_open(folder, upstream, korg):
    process = start_korg(folder, "proxy", "--upstream", f"{upstream.url}/v1/", "--port", 0)
    never = threading.Event()
    try:
        url = process.stdout.readline()
        assert url.startswith("http://127.0.0.1:")
        client = Client(int(url.removesuffix("/v1\n").rpartition(":")[2]), upstream)
        headers = {"Authorization": f"Bearer {BEARER}", "X-Api-Key": HEADER, "X-Else": "unkept"}
        path, said = f"{CHAT}?key={QUERY}&also=unkept", " ".join(KEYS)
        asked = {"messages": [{"role": "user", "content": f"{said} {'long ' * 300}"}]}
        body = json.dumps(asked).replace("/", "\\/").encode()
        call = {"id": "1", "function": {"name": "run", "arguments": json.dumps({said: said})}}
        split = [delta(content=said[:5]), delta(content=said[5:]), delta(tool_calls=[call])]
        end = data({"id": said, "model": said, "choices": [{"finish_reason": "tool_calls"}]})
        client.send(path, body, whole({"error": {"message": f"Wrong: {said}"}}, 401), headers)
        client.send(path, body, Served([*split, end]), headers | {"X-Session-Id": HEADER})
        client.send(f"/{QUERY}", None, whole({}), headers, "GET")
        (folder / "made").write_text("by the call")
        hanging = client.open(path, body, Served([delta(content="…"), lambda _: never.wait(60)]))
        hanging.read(5)

        process.send_signal(signal.SIGINT)
        out, err = process.communicate(timeout=20)
    finally:
        never.set()
        process.kill()

    assert process.returncode == 130
    assert "3 model turns with 0 faults. Forwarded 1 other request" in err
    assert "Traceback" not in err
    assert fields("llm_inference")[-1]["result"]["error"] == "The proxy stopped."
    [gap] = fields("Gap")
    assert [change["path"] for change in gap["changes"]] == ["made"]
    files = [path for path in Path(os.environ["KORG_HOME"]).rglob("*") if path.is_file()]
    kept = b"".join([(out + err).encode(), *(bytes(path) + path.read_bytes() for path in files)])
    assert b"[REDACTED:token] long long" in kept
    for secret in (*KEYS, "mvk27xw", "unkept"):
        assert secret.encode() not in kept
    assert "gap" in korg("log").stdout


@pytest.mark.parametrize(
    "given",
    [
        "",
        "localhost:11434",
        "ftp://host",
        "http://",
        "http://h:99999",
        "http://[",
        "http://u:hush@h",
        "http://h?key=hush",
    ],
)
def test_an_unusable_upstream_is_refused_without_being_repeated(given):
    with pytest.raises(KorgError) as refused:
        upstream_url(given)
    assert "hush" not in f"{refused.value.message} {refused.value.hint}"
