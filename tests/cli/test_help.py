"""The first help that a newcomer sees."""

import re

from edgeprobe.cli.commands import _PANELS


def test_each_command_stands_under_its_heading_in_order(cli):
    expected = []
    for heading, commands in _PANELS.items():
        expected += [heading, *(command.__name__ for command in commands)]
    shown = re.findall(r"(?m)^(?:╭─ (.*?) ─|│ (\w+)  )", cli("--help")[1])
    assert [heading or name for heading, name in shown if heading != "Options"] == expected
