"""The ways in which a secret may be written in a log."""

import html
import json
import re
from urllib.parse import quote, quote_plus


def spellings_of(secret: str) -> set[str]:
    """Return a secret as JSON, Python, a URL, HTML or a shell would write it."""
    written = {secret, " ".join(secret.split()), repr(secret)[1:-1], html.escape(secret)}
    written |= {secret.replace("'", "'\\''"), re.sub(r"[^\w./-]", r"\\\g<0>", secret)}
    written |= {encode(secret, safe="", errors="replace") for encode in (quote, quote_plus)}
    for _ in range(2):
        written |= {
            json.dumps(text, ensure_ascii=is_ascii)[1:-1]
            for text in written
            for is_ascii in (True, False)
        }
    # PHP's and Go's JSON escape more than they must.
    as_json = json.dumps(secret)[1:-1]
    as_go = re.sub("[&<>]", lambda sign: f"\\u{ord(sign[0]):04x}", as_json)
    return {*written, as_json.replace("/", "\\/"), as_go}
