"""edgeprobe's own JSON Lines."""

from typing import Any

from edgeprobe.errors import UnsupportedRecord
from edgeprobe.logs.protocol import Fit, LogFile, has_keys, layout_if
from edgeprobe.logs.trajectory import FORMAT, VERSION

LOOKS_FOR = 'messages with "calls"'


def fit(record: Any) -> Fit:
    return layout_if(has_keys(record, "format") and record["format"] == FORMAT)


def read(record: Any, file: LogFile) -> dict[str, Any]:
    # Each version only adds fields, so an older record needs no change.
    if record["version"] not in range(1, VERSION + 1):
        raise UnsupportedRecord(
            f"format version {record['version']!r} is not one of the versions 1 to {VERSION} that "
            "this edgeprobe reads. Upgrade edgeprobe"
        )
    return {key: value for key, value in record.items() if key not in ("format", "version")}
