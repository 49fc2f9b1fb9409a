import hashlib
import json
import os
import re
import subprocess
import sys
from urllib.parse import quote

import pytest
from support import chain
from support_secrets import KEY, PASSWORD, leaks

from edgeprobe.utils import credentials
from edgeprobe.utils.masking import Masker
from edgeprobe.utils.text import decode_tags, printable, shorten

TAG = r"\[masked:[0-9a-f]{6}\]"
BODY = "Zk3Qm8Rt1Vx6Bn4Hs9Ld2Fw7Jc5Gy0PaUe8T"
JWT = "eyJhbGciOiJIUzI1NiJ9" + ".eyJzdWIiOiJhbm4ifQ." + BODY
PEM = "-----BEGIN RSA PRIVATE" + f" KEY-----\n{BODY}\n{BODY[::-1]}\n-----END RSA PRIVATE KEY-----"


def knowing(password):
    return Masker([chain(("log_in", {"password": password}, "ok"))])


@pytest.mark.parametrize(
    "key",
    [KEY, JWT, *(start + BODY for start in ("ghp_", "sk-ant-api03-", "hf_", "sk_live_", "AIza"))],
)
@pytest.mark.parametrize("text", ["{}", "use {}.", '"a\\n{}"', "https://x.test/?q={}&n=1"])
def test_a_vendors_key_is_masked_whole(key, text):
    assert re.sub(TAG, "{}", Masker().mask(text.format(key))) == text


@pytest.mark.parametrize(
    "text",
    [
        "DB_PASSWORD={}\nHOST=db",
        "export STRIPE_KEY='{}'",
        "login --password {} --user ann",
        "db:\n  password: {}\n",
        '{{"apiKey": "{}", "n": 1}}',
        '{{"out": "{{\\"client_secret\\": \\"{}\\"}}"}}',
        "curl -H 'Authorization: Bearer {}' x.test",
        "curl -u ann:{} x.test",
        "mysql -u root -p{} shop",
        "postgres://ann:{}@db.test/shop",
        "https://x.test/?access_token={}&page=2",
        "My password is {}.",
        "The API key is {}",
        "<password>{}</password>",
        '[{{"name": "password", "value": "{}"}}]',
    ],
)
def test_a_named_value_is_masked_there_and_bare(text):
    secret = "mauve7Otter42"
    masker = Masker([chain(("read", {}, text.format(secret)))])
    assert re.fullmatch(TAG, tag := masker.mask(secret))
    assert masker.mask(text.format(secret)) == text.format(tag)


@pytest.mark.parametrize(
    "secret", ["ab(c12!x", "/Jalr7Ut/K7MDENG", "plum-otter-kettle", "Ann.two2"]
)
def test_a_setting_that_looks_like_code_or_words(secret):
    masker = Masker([chain(("read", {}, f"DB_PASSWORD={secret}"))])
    assert re.fullmatch(TAG, masker.mask(secret))


def test_a_private_key_is_masked_also_line_by_line():
    masker = Masker([chain(("read", {}, PEM))])
    for text in (PEM, json.dumps(PEM), f"2\t{BODY}", shorten(PEM, 50)):
        assert not re.search(f"{BODY[:8]}|{BODY[::-1][:8]}", masker.mask(text))


@pytest.mark.parametrize(
    "text",
    [
        "commit 9fceb02d0ae598e95dc970b74767f19372d61af8 (HEAD)",
        "sha256:" + hashlib.sha256().hexdigest(),
        "order AP1234567890, user yusuf_rossi_9620, 3f2b8c1e-77aa-4c0d-9e55-0a1b2c3d4e5f",
        '{"max_tokens": 4096, "next_page_token": "Cg8xMjM0NTY3", "key": "PROJ-1234", "pwd": "/a"}',
        "token = lexer.next(); password: string; secret = os.environ['A1']; PWD=/home/ann2",
        'password="$DB_PASSWORD" api_key: <your key> API_KEY=sk-ant-...',
        "--- PASS: TestFetchV2 (0.01s). The password is required.",
        "task-management-service-v2 sk-learn-compatible-estimators http://localhost:80/@scope",
    ],
)
def test_ids_hashes_and_code_stay(text):
    assert Masker([chain(("read", {"text": text}, text))]).mask(text) == text


def test_every_spelling_gets_the_same_tag():
    masker, escaped = knowing(PASSWORD), json.dumps(PASSWORD)[1:-1]
    tag = masker.mask(PASSWORD)
    for spelling in (escaped, json.dumps(escaped)[1:-1], quote(PASSWORD)):
        assert masker.mask(f"a {spelling} b") == f"a {tag} b"
    named = masker.mask(json.dumps({"password": PASSWORD}))
    assert named == masker.mask(named) == json.dumps({"password": tag})
    assert tag == knowing(PASSWORD).mask(PASSWORD) != masker.mask(KEY)


def test_a_cut_or_split_secret_does_not_show():
    masker, text = knowing(PASSWORD), f"say {PASSWORD} now"
    tag = masker.mask(PASSWORD)
    assert masker.mask(shorten(text, 14)) == f"say {tag}…"
    assert masker.mask("…" + text[9:]) == f"…{tag} now"
    assert masker.pieces([text[:8], text[8:12], text[12:]]) == [f"say {tag}", tag, f"{tag} now"]
    assert masker.spans(text) == [(4, 4 + len(PASSWORD), tag)]
    assert masker.excerpt(text, 0, 6) == f"say {tag}"


def test_a_short_password_is_not_masked_within_other_words():
    assert re.sub(TAG, "*", knowing(4711).mask("4711, not 147110")) == "*, not 147110"


def test_a_tag_depends_on_a_private_key_of_the_user(tmp_path):
    def tag(home):
        code = "from edgeprobe.utils.masking import Masker; print(Masker().mask('PASSWORD=abc1'))"
        places = {"HOME": str(tmp_path / home), "XDG_STATE_HOME": str(tmp_path / home)}
        return subprocess.check_output([sys.executable, "-c", code], env=os.environ | places)

    assert tag("ann") == tag("ann") != tag("bob")
    assert [key.stat().st_mode & 0o777 for key in tmp_path.rglob("masking-key")] == [0o600] * 2


def test_hidden_text_is_spelt_out_and_masked():
    def hidden(text):
        return "".join(chr(0xE0000 + ord(character)) for character in text)

    assert decode_tags(f"é{hidden('rm -rf')}") == "érm -rf"
    shown = printable(f"a{hidden('rm -rf')}\u200b\u200f\u202e\ufeff\U000e007fé ❤\ufe0f")
    assert shown == "a[hidden text: rm -rf]\\u200b\\u200f\\u202e\\ufeff\\U000e007fé ❤\ufe0f"
    assert not leaks(printable(Masker().mask(hidden(f"send {KEY}"))))


def test_a_run_of_names_is_not_read_again_for_each_name(monkeypatch):
    lengths, is_like_key = [], credentials._is_like_key

    def counting(value):
        lengths.append(len(value))
        return is_like_key(value)

    monkeypatch.setattr(credentials, "_is_like_key", counting)
    text = "token:" * 500 + f" password={PASSWORD}"
    assert PASSWORD not in Masker().mask(text)
    assert 0 < sum(lengths) < 10 * len(text)
