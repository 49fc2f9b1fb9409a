"""The commands and Python snippets in a page of the manual."""

import re
import shlex
from pathlib import Path

ROOT = Path(__file__).parents[1]


def blocks_in(page, language):
    return re.findall(rf"(?ms)^ *```{language}\n(.*?)^ *```", (ROOT / page).read_text("utf-8"))


def commands_in(page):
    """Gives the words after `edgeprobe` of each command, in order, without its comment."""
    script = "".join(blocks_in(page, "(?:sh|bash|shell|console)")).replace("\\\n", " ")
    commands = re.findall(r"(?m)(?:^|&&|;) *(?:\$ )?edgeprobe +([^&;|>\n]*)", script)
    return [shlex.split(command, comments=True) for command in commands]
