"""Ways in which a user may have written a JSON file of hooks."""

import json

MINE = {"hooks": [{"type": "command", "command": "notify-send 'héllo // there'"}]}
SETTINGS = {"theme": "dark", "hooks": {"SessionStart": [MINE], "Other": [MINE]}, "n": 1.50}

FORMS = {
    "absent": None,
    "empty": "",
    "blank": " \r\n",
    "bare": "{}",
    "spaced": "{ }\n",
    "no hooks": '{\n    "theme": "dark"\n}\n',
    "empty hooks": '{\n  "hooks": { },\n  "theme": "dark"\n}',
    "empty event": '{"hooks": {"SessionStart": [\n]}}',
    "one line": json.dumps(SETTINGS, separators=(",", ":"), ensure_ascii=False),
    "tabs": json.dumps(SETTINGS, indent="\t", ensure_ascii=False) + "\n\n",
    "crlf": json.dumps(SETTINGS, indent=4).replace("\n", "\r\n"),
    "repeated key": '{"hooks": {"Other": []}, "hooks": {}}',
}
COMMENTED = '// top\r\n{\r\n  "a": 1, /* why */\r\n  "hooks": { // mine\r\n  } // last\r\n}\r\n'
