"""Exceptions that stand for a user's mistake."""


class EdgeprobeError(Exception):
    """Bad input. The message names the cause and the remedy, and is shown with no traceback."""


class BadArgument(EdgeprobeError, ValueError):
    """An argument that a function cannot take."""


class Untestable(EdgeprobeError):
    """The data cannot support an experiment, which then gives "not testable" with this message."""


class OtherRun(EdgeprobeError):
    """A run folder was made with another model, template or input than this command's."""


class OtherInput(OtherRun):
    """A run folder was made with the same model, but from other logs."""


class UnsupportedRecord(Exception):
    """A sound record that cannot be read. The message gives the remedy, but not the place."""


def first_line(error: BaseException) -> str:
    """Return the first line of a library's error, to quote in a message of our own."""
    lines = str(error).strip().splitlines()
    return lines[0] if lines else type(error).__name__


class Unreadable(EdgeprobeError):
    """One conversation cannot be put to the model, though others may."""
