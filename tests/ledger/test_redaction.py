import base64
import json
import random
import string

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from korg.ledger.redaction import redact, redact_text
from tests.ledger.stores import call, checked

DICE = random.Random(7)


def noise(length, alphabet=string.ascii_letters + string.digits):
    return "".join(DICE.choices(alphabet, k=length))


def pem(edge):
    return "-----" + edge + " RSA PRIVATE " + "KEY-----"


# Each is put together here, so that no scanner finds a key in this file.
TOKENS = {
    "anthropic": "sk-" + "ant-api03-" + noise(40) + "_-" + noise(51) + "AA",
    "openai": "sk-" + noise(48),
    "openai project": "sk-" + "proj-" + noise(9) + "-" + noise(140),
    "openrouter": "sk-" + "or-v1-" + noise(64, "0123456789abcdef"),
    "xai": "xai" + "-" + noise(80),
    "groq": "gsk" + "_" + noise(52),
    "github": "ghp" + "_" + noise(36),
    "github fine": "github" + "_pat_" + noise(22) + "_" + noise(59),
    "gitlab": "glpat" + "-" + noise(20),
    "slack": "xox" + "b-1234567890-1234567890123-" + noise(24),
    "slack hook": "hooks.slack" + ".com/services/T0123ABCD/B0123ABCD/" + noise(24),
    "stripe": "sk_" + "live_" + noise(24),
    "aws": "AK" + "IA" + noise(16, string.ascii_uppercase + "234567"),
    "google": "AI" + "za" + noise(35),
    "sendgrid": "SG" + "." + noise(22) + "." + noise(43),
    "hugging face": "hf" + "_" + noise(34),
    "npm": "npm" + "_" + noise(36),
    "pypi": "pypi" + "-AgE" + noise(150),
    "jwt": "ey" + "J" + noise(33) + ".ey" + "J" + noise(90) + "." + noise(43),
}
AROUND_A_TOKEN = [
    "use @ please",
    "(@)",
    '{"out": "a\\n@"}',
    "-@\n",
    "\x1b[32m@\x1b[0m",
    "k%3D@&x",
    "${X:-@}",
    "密钥是@。",
]
OPAQUE = noise(18) + "7" + noise(5)
NAMED = [
    "HOME=/root\nDB_PASSWORD=§\nSHELL=/bin/sh",
    "export AWS_SECRET_ACCESS_KEY=§",
    'declare -x GITHUB_TOKEN="§"',
    "\ufeffAPI_KEY = '§'\r\nDEBUG=1\r\n",
    "STRIPE_KEY=§",
    "PGPASSWORD=§ psql -h db",
    "db:\n  password: §\n  port: 5432",
    "env:\n  - POSTGRES_PASSWORD=§\n  JWT_SECRET: §",
    "[default]\naws_secret_access_key = §\n",
    "//registry.example.com/:_authToken=§",
    '{"apiKey": "§", "token": "§"}',
    json.dumps(json.dumps({"client_secret": "§"}, ensure_ascii=False), ensure_ascii=False),
    'os.environ["SERVICE_TOKEN"] = "§"',
    'SECRET_KEY: str = "§"',
    "connect(password='§')",
    "postgres://app:§@db.example.com:5432/app",
    "redis://:§@cache.example.com",
    "https://example.com/v1?access_token=§&page=2",
    "https://example.com/v1?key=§&page=2",
    "Server=db;User=sa;Password=§;Trusted=no",
    "curl -H 'Authorization: Bearer §' https://example.com",
    "curl -s -u admin:§ https://example.com",
    "X-Api-Key: §\r\nAccept: */*",
    "Cookie: session=§\r\n",
    "deploy --token § --api-key=§ --force",
]
INNOCENT = [
    "task-management-system-design disk-usage-monitoring-dashboard-2024",
    "git checkout sk-learn-version-2-migration-guide",
    "max_tokens=4096, token_count: 123456789012, MAX_TOKENS=100000",
    "commit 3f786850e387550fdab836ed7e6dc881de23001b sha256:" + "9f" * 32,
    "PWD=/home/me/secret\nOLDPWD=/tmp\nGOOGLE_APPLICATION_CREDENTIALS=/home/me/key.json",
    "src/auth/password.py:120: in check\nsrc/secret/api_key.rs",
    'API_KEY = os.environ["API_KEY"]\nTOKEN=get_token()\npassword = form.password',
    "client = Client(api_key=api_key, TOKEN=token, secret=sha256_secret)",
    "def login(password: str, api_key: Optional[str] = None):\n    credentials: Credentials\n",
    "def sign(private_key: ed25519.Ed25519PrivateKey, n): SERVER_AUTH = '1.3.6.1.5.5.7.3.1'",
    "interface Env {\n  API_KEY: string;\n  password: string\n}",
    'password = getpass("Password: ").strip("x")\nif password == "something": pass',
    'fetch(url, {credentials: "same-origin"})',
    'token = "identifier"\nEOS_TOKEN = "<|endoftext|>"\nCACHE_KEY = "user-profile-page-cache"',
    "API_KEY=${API_KEY}\npassword: ${{ secrets.PASSWORD }}\nAuthorization: Bearer $TOKEN",
    "postgres://user:${PASSWORD}@db http://localhost:8080/a@b git@example.com:a/b.git",
    "usage: login --password PASSWORD, or the --token option",
    f'if text.startswith("{pem("BEGIN")}") and text.endswith("{pem("END")}"):',
    base64.b64encode(DICE.randbytes(300_000)).decode(),
    base64.urlsafe_b64encode(DICE.randbytes(300_000)).decode(),
]


@pytest.mark.parametrize("vendor", TOKENS)
def test_a_vendors_token_is_removed_and_the_rest_is_kept(vendor):
    for text in AROUND_A_TOKEN:
        assert redact_text(text.replace("@", TOKENS[vendor])) == text.replace(
            "@", "[REDACTED:token]"
        )


@pytest.mark.parametrize("text", NAMED)
def test_a_named_secret_is_removed_and_the_rest_is_kept(text):
    clean = redact_text(text.replace("§", OPAQUE))
    assert clean.replace("[REDACTED:secret]", "§").replace("[REDACTED:password]", "§") == text


@pytest.mark.parametrize(
    ("text", "password"),
    [
        ("DB_PASSWORD=§\n", "p@ss;w(rd)!x"),
        ('DB_PASSWORD="§"\n', "it's a long one"),
        ("password: §\n", "swordfish"),
        ("mysql://root:§@db/app", "p@ss:word"),
    ],
)
def test_a_password_that_a_person_chose_is_removed_whole(text, password):
    clean = redact_text(text.replace("§", password))
    assert clean.replace("[REDACTED:secret]", "§").replace("[REDACTED:password]", "§") == text


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\\n", "\n-", "\n   12\t"])
def test_a_private_key_is_removed_however_it_is_printed(newline):
    key = newline.join([pem("BEGIN"), noise(64), noise(64), noise(9) + "=", pem("END")])
    assert redact_text(f"a: {key} b") == "a: [REDACTED:private-key] b"


def test_a_private_key_that_was_cut_off_is_removed():
    cut = f"{pem('BEGIN')}\n{noise(64)}\n{noise(20)}… more"
    assert redact_text(cut) == "[REDACTED:private-key]… more"


@pytest.mark.parametrize("text", INNOCENT, ids=lambda text: text[:30])
def test_ordinary_text_is_untouched(text):
    assert redact_text(text) == text


def test_only_the_secrets_of_a_record_change_and_their_fields_are_listed(ledger):
    kept = {
        "encrypted_content": INNOCENT[-1][:900],
        "max_tokens": "4096",
        "token": "identifier",
        "grep": ["grep", "password", "src/"],
        "argv": ["login", "--password", "--verbose"],
    }
    event = ledger.append(call(kept | {"env": {"DB_PASS": "x"}}, {"out": [TOKENS["xai"]]}))
    assert event.args == kept | {"env": {"DB_PASS": "[REDACTED:secret]"}}
    assert event.body["redacted"] == ["args.env.DB_PASS", "result.out.0"]
    assert "redacted" not in ledger.append(call(kept)).body


def test_no_byte_of_the_store_holds_a_secret(ledger, store):
    prompt = "\n".join([*TOKENS.values(), *(text.replace("§", OPAQUE) for text in NAMED)])
    nested = {
        "argv": ["deploy", "--api-key", OPAQUE],
        "headers": [["Authorization", f"Bearer {OPAQUE}"], {"name": "API_KEY", "value": OPAQUE}],
        "config": {"token": OPAQUE, "x-api-key": OPAQUE},
        "json": json.dumps({"a": [{"b": prompt}]}),
        "by_key": {TOKENS["openai"]: 1, TOKENS["github"]: 2},
    }
    event = ledger.append(call({"prompt": prompt}, nested, tags={"note": TOKENS["npm"]}))
    assert sorted(event.result["by_key"].values()) == [1, 2]
    everything = b"".join(path.read_bytes() for path in store.rglob("*") if path.is_file())
    assert b"db.example.com" in everything
    for secret in (OPAQUE, *TOKENS.values()):
        assert secret[-16:].encode() not in everything
    assert len(checked(store)) == 2


PIECES = st.sampled_from(
    [
        *TOKENS.values(),
        *(OPAQUE, pem("BEGIN"), pem("END"), "[REDACTED:secret]", "https://", "--token"),
        *("API_KEY", "password", "Authorization: Bearer ", *"=:@ \"'\\\n]-"),
    ]
)


@settings(max_examples=300)
@given(st.lists(st.lists(PIECES, max_size=10).map("".join), max_size=3))
def test_redacting_twice_changes_nothing(texts):
    once = redact([texts, dict(zip(texts, reversed(texts), strict=True))], "args", set())
    fields = set()
    assert redact(once, "args", fields) == once
    assert not fields


def test_a_token_used_as_a_urls_user_leaves_the_url_readable():
    url = f"https://{TOKENS['github']}@example.com/a/b.git"
    assert redact_text(url) == "https://[REDACTED:token]@example.com/a/b.git"
