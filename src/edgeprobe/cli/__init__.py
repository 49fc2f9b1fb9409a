"""The command line: argument parsing and printing, no logic."""

import io
import logging
import os
import sys

import rich_click as click

from edgeprobe.cli.commands import app
from edgeprobe.errors import EdgeprobeError
from edgeprobe.utils.progress import log
from edgeprobe.utils.text import printable


class _Notices(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        prefix = "Note: " if record.levelno >= logging.WARNING else ""
        # A progress bar replaces sys.stderr while it runs, so look it up each time.
        print(prefix + record.getMessage(), file=sys.stderr, flush=True)


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="replace")
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
    # oneDNN and torch each keep a kernel for the last 1,024 shapes, which adds up to 700 MB.
    for cache in ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"):
        os.environ.setdefault(cache, "128")
    if not sys.stderr.isatty():
        os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    log.handlers = [_Notices()]
    log.setLevel(logging.INFO)
    try:
        app(prog_name="edgeprobe")
    except SystemExit as stop:
        # After Ctrl-C, click exits with 1, where shells and job schedulers expect 130.
        if isinstance(stop.__context__, click.Abort):
            sys.exit(130)
        raise
    except EdgeprobeError as error:
        sys.exit(f"Error: {printable(str(error))}")
