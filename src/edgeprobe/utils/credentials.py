"""Finding credentials in a text: by a vendor's pattern, or by the name that stands before them.

No rule goes by randomness alone, which would take every id and hash for a key.
"""

import re
from collections.abc import Iterator
from functools import cache, lru_cache
from importlib import import_module
from itertools import zip_longest
from typing import NamedTuple


class Credential(NamedTuple):
    start: int
    end: int
    # False for what may be an ordinary word, which is then a credential only where it stands.
    is_sure: bool = True


_PASSWORDS = "password|passwd|passphrase|passcode|pwd|pass"
_OTHERS = "secret|token|authorization|auth|credentials?|cookie|key"
_NAME_ENDING = rf"({_PASSWORDS}|{_OTHERS})(?:[_-]?(?:\d|confirm|confirmation|value|base))?"
# These are matched against a name's words, in lower case and with "_" between them.
_SECRET_NAME = re.compile(
    r"(?:password|passwd|passphrase|secret|(?:api|auth|access|refresh)token"
    r"|(?:^|_)(?:pass|passcode|pwd|pw|pin|token|authorization|auth|credentials?|cookie)"
    r"|(?:api|access|secret|priv|private|auth|account|client|service|master|signing|encryption"
    r"|license|subscription)_?key)(?:_?(?:\d|confirm|confirmation|value|base))?$"
)
_HARMLESS_NAME = re.compile(
    r"(?:^|_)(?:page|next|continuation|pagination|cursor|sync|idempotency|cancellation"
    r"|bos|eos|pad|unk|sep|cls|mask|stop|special|per)_token$"
    r"|(?:^|_)(?:first|second|forward|backward|render|boarding|day)_pass$"
)
_PLACEHOLDER = re.compile(
    r"\$[A-Z_][A-Z_0-9]*|\$[({].*|\{.*\}|<.*>|%\(?\w*[%)]s?|%s|\[masked:.*|[*xX.•…_\s-]*"
    r"|[a-z]{2,4}[-_](?:[a-z]{2,4}[-_])?(?:\.\.\.|…)?"
    r"|(?i:\[?redacted\]?|your[_ -].*|true|false|null|none|nil|undefined|yes|no|str|string|bool"
    r"|boolean|int|number|any|text|bytes|required|optional|include|omit|same-origin|bearer|basic)"
)
_SCHEME = re.compile(r"(?:bearer|basic|token) +", re.IGNORECASE)

# A name is matched from its last word, in lower-case text, which is many times faster than from
# its start. Backslashes before a quote are those of JSON within JSON.
_AFTER_NAME = re.compile(
    _NAME_ENDING + r"""(?:\\*["'`]|\*\*)?\]?(?P<sign>[ \t]*(?:=>|:=|[:=>])(?:\*\*)?[ \t]*"""
    r"""|(?: (?:for|of|to) \S+)? (?:is|was|to):? +| +)(?=[^\s=])"""
)
_NAME_START = re.compile(r"(?<!\\)(?:(?i:api|access|secret) |[\w-]*)$")
_QUOTED = re.compile(r"""(\\*["'`])((?:(?!\1)(?:\\.|[^\n])){1,1024}+)(?:\1|$)""", re.MULTILINE)
_UNQUOTED = re.compile(r"""(?:(?!&\w+=|;\w+=|</|\\[nrt"])[^\s"'`]){1,1024}""")
# An unquoted value ends where so many more names have come. Otherwise each name of
# "token:token:..." would read the rest of the run again.
_MOST_NAMES = 8
# A call, an index, a field of an object, or a path.
_CODE = re.compile(
    r"(?:[A-Za-z_$.?!*&:<-]|(?<=[a-z])\d+(?![A-Za-z\d]))*[(\[{].*"
    r"|[a-z_$]\w*(?:[?!]?\.[A-Za-z_]\w*)+!?|[~.]*/[a-z.][\w.-]*(?:/[\w.-]*)*"
)
_WORDS = re.compile(r"[^\W\d]+(?:[ ./:-]+[^\W\d]+)*")

# Each gives the credential as its group, and is tried only on a text that has the cue.
_BY_CONTEXT = {
    "://": re.compile(r"://[^\s/:@\"']*:(?!\d+[,;?#])([^\s/\"']{1,256})@[\w\[]"),
    "earer ": re.compile(r"[Bb]earer +((?=[\w.~+/-]{0,200}\d)[\w.~+/-]{12,}=*)"),
    "curl ": re.compile(r"curl [^\n]{0,400}?(?<= )(?:-u|--user) *[\"']?[^\s:]+:([^\s\"']+)"),
    "mysql": re.compile(r"mysql[^\n|;&]{0,200}? -p[\"']?([^\s\"']+)"),
    "sshpass": re.compile(r"sshpass +-p *[\"']?([^\s\"']+)"),
    " PRIVATE KEY": re.compile(
        r"BEGIN [A-Z0-9 ]*PRIVATE KEY(?: BLOCK)?-+(?:\s|\\+[nr])*+"
        r"((?:(?!-----)[\w\s+/=:,→|\\-]){40,20000}(?<!\\)[\w+/=])"
    ),
}

# The plugins of detect-secrets whose patterns match a key by itself. Only the patterns are used,
# so nothing is sent to a vendor to be verified.
_PLUGINS = {
    "artifactory": "ArtifactoryDetector",
    "aws": "AWSKeyDetector",
    "azure_storage_key": "AzureStorageKeyDetector",
    "discord": "DiscordBotTokenDetector",
    "github_token": "GitHubTokenDetector",
    "gitlab_token": "GitLabTokenDetector",
    "jwt": "JwtTokenDetector",
    "mailchimp": "MailchimpDetector",
    "openai": "OpenAIDetector",
    "pypi_token": "PypiTokenDetector",
    "sendgrid": "SendGridDetector",
    "slack": "SlackDetector",
    "square_oauth": "SquareOAuthDetector",
    "stripe": "StripeDetector",
    "telegram_token": "TelegramBotTokenDetector",
    "twilio": "TwilioKeyDetector",
}
# Keys that it has no pattern for, most of them of the services that run models.
_MORE_KEYS = (
    r"(?:sk-|[sr]k_(?:live|test)_|hf_|gsk_|xai-|pplx-|r8_|npm_|whsec_|github_pat_|gh[pousr]_"
    r"|AIza|ya29\.)(?=[\w-]{0,40}[A-Z0-9])(?=[\w-]{0,40}?(?:[A-Za-z0-9]{16}|[a-z][A-Z]))"
    r"[\w-]{20}"
)
_LONG_WORD = re.compile(r"(?<![\w.:+/=-])[\w.:+/=-]{20,}", re.ASCII)
_KEY_START = re.compile(r"(?<![A-Za-z0-9])[A-Za-z0-9]")
_KEY_REST = re.compile(r"[\w-]*(?:\.[\w-]{16,})*", re.ASCII)
_ESCAPE = re.compile(r"\\[nrt]|%[0-9A-F]{2}|\x1b\[[0-9;]*m")
# A pattern sees only so much of a word, which keeps a long one from taking quadratic time.
_SHORTEST_KEY, _MOST_MATCHED = 20, 512


def find_credentials(text: str) -> Iterator[Credential]:
    """Yield the credentials in a text. They may overlap."""
    yield from _vendors_keys(text)
    yield from _named_values(text)
    for cue, pattern in _BY_CONTEXT.items():
        for match in pattern.finditer(text) if cue in text else ():
            if not _PLACEHOLDER.fullmatch(match[1]):
                yield Credential(*match.span(1), _is_distinctive(match[1]))


def named_secret(name: str, value: str) -> str | None:
    """Return the credential in the value of an argument or field, if its name says it is one."""
    if not _is_secret_name(name) or (name.lower() == "pwd" and value.startswith(("/", "~"))):
        return None
    value = value[_after_scheme(value, 0) :].strip()
    return None if _PLACEHOLDER.fullmatch(value) else value


@lru_cache(maxsize=4096)
def _is_secret_name(name: str) -> bool:
    words = "_".join(re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+", name)).lower()
    return bool(_SECRET_NAME.search(words)) and not _HARMLESS_NAME.search(words)


def _after_scheme(text: str, start: int) -> int:
    scheme = _SCHEME.match(text, start)
    return scheme.end() if scheme else start


def _is_distinctive(value: str) -> bool:
    """Say whether a value is unlike the words and numbers that a log holds anyway."""
    if _WORDS.fullmatch(value):
        return len(value) >= 8 and not re.search(f"(?i){_PASSWORDS}|{_OTHERS}", value)
    return len(value) >= 6


def _named_values(text: str) -> Iterator[Credential]:
    end = 0
    # The dotted capital I is the one letter whose lower case is longer.
    matches = list(_AFTER_NAME.finditer(text.replace("İ", "i").lower()))
    for match, later in zip_longest(matches, matches[_MOST_NAMES:]):
        if match.end() < end:
            continue
        before = _NAME_START.search(text, max(match.start() - 40, 0), match.start())
        name = (before[0] if before else "") + text[match.start() : match.end(1)]
        # A name such as STRIPE_KEY says too little alone, so its value must look like a key.
        is_vague = name.isupper() and name.endswith("_KEY") and not _is_secret_name(name)
        if is_vague or _is_secret_name(name):
            credential = _value_after(text, match, name, later.start() if later else len(text))
            if credential and (not is_vague or _is_like_key(text[slice(*credential[:2])])):
                end = credential.end
                yield credential


def _value_after(text: str, match: re.Match[str], name: str, limit: int) -> Credential | None:
    """Return the value that follows a secret's name, unless it is code or ordinary prose.

    A value with no quotes ends at `limit` at the latest.
    """
    sign, is_password = match["sign"], bool(re.fullmatch(_PASSWORDS, match[1]))
    if quoted := _QUOTED.match(text, match.end()):
        start, end = _after_scheme(text, quoted.start(2)), quoted.end(2)
    elif unquoted := _UNQUOTED.match(text, _after_scheme(text, match.end()), limit):
        start = unquoted.start()
        end = start + len(unquoted[0].rstrip(".,;:)]}*\\"))
    else:
        return None
    value = text[start:end]
    is_flag = name.startswith("--")
    is_setting = is_flag or (name.isupper() and sign == "=")
    is_code = _CODE.fullmatch(value) and not (is_setting and _is_like_key(value))
    is_directory = name == "PWD" and value.startswith("/")
    if _PLACEHOLDER.fullmatch(value) or (is_code and not quoted) or is_directory:
        return None
    if (" " in value and not is_password) or not re.search(r"[^\W_]", value):
        return None
    # Test runners print "PASS: name".
    if name.lower() == "pass" and "=" not in sign and text[match.end(1)] not in "\"'\\":
        return None
    if sign.strip() in (":", "=", ":=", "=>", ":**") or is_flag:
        # In code, an unquoted word is a variable or a type, and "token" seldom means a secret.
        is_literal = is_setting or (is_password and (quoted or sign.startswith(":")))
        is_credential = _is_like_key(value) or (is_literal and len(value) >= 3)
        is_credential |= is_password and _is_like_password(value)
    else:
        is_prose_password = match[1].startswith("pass") and match[1] != "pass"
        is_credential = _is_like_password(value) if is_prose_password else _is_like_key(value)
        is_credential &= match[1] not in ("pass", "pwd", "auth") and " " not in value
    if not is_credential:
        return None
    is_word = bool(_WORDS.fullmatch(value))
    is_doubtful = is_word and not (quoted or is_setting or _is_like_key(value) or "-" in value)
    return Credential(start, end, _is_distinctive(value) and not is_doubtful)


def _is_like_password(value: str) -> bool:
    has_sign = re.search(r"\d|\w[!@#$%^&*+]|\w-\w+-\w", value)
    return len(value) >= 6 and bool(has_sign)


def _is_like_key(value: str) -> bool:
    """Say whether a value mixes digits with letters, or has more capitals than a name would."""
    is_name = re.fullmatch(r"[a-z_]+_[a-z]+\d", value)
    if len(value) < 8 or is_name or "://" in value or not re.fullmatch(r"[!-~]+", value):
        return False
    capitals = len(re.findall(r"[a-z][A-Z]", value))
    return bool(re.search(r"\d", value) and re.search(r"[A-Za-z]", value)) or (
        len(value) >= 16 and capitals > len(value) / 5
    )


def _vendors_keys(text: str) -> Iterator[Credential]:
    # An escape before a key would otherwise seem to be its first letters.
    text = _ESCAPE.sub(lambda escape: " " * len(escape[0]), text)
    for word in _LONG_WORD.finditer(text):
        for start, end in _keys_in(word[0]):
            yield Credential(word.start() + start, word.start() + end)


def _keys_in(word: str) -> Iterator[tuple[int, int]]:
    end = 0
    for first in _KEY_START.finditer(word, 0, len(word) - _SHORTEST_KEY + 1):
        start = first.start()
        rest = word[start : start + _MOST_MATCHED]
        key = _vendors_pattern().match(rest) if start >= end else None
        # Artifactory's and Twilio's patterns also fit short order numbers, and account ids.
        if key and key.end() >= _SHORTEST_KEY and not re.match("A[CP][0-9a-fA-F]", rest):
            # Some patterns stop before the key does, such as at a JWT's signature.
            tail = _KEY_REST.match(word, start + key.end())
            end = tail.end() if tail else start + key.end()
            yield start, end


@cache
def _vendors_pattern() -> re.Pattern[str]:
    patterns = [
        f"(?i:{rule.pattern})" if rule.flags & re.IGNORECASE else f"(?:{rule.pattern})"
        for module, name in _PLUGINS.items()
        for rule in getattr(import_module(f"detect_secrets.plugins.{module}"), name).denylist
    ]
    return re.compile("|".join([*patterns, _MORE_KEYS]))
