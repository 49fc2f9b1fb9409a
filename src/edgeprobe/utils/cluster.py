"""A connection to a Dask cluster, whose failures are plain messages."""

import logging
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager
from typing import Any

from edgeprobe.errors import EdgeprobeError, first_line
from edgeprobe.utils.progress import log


@contextmanager
def dask_client(scheduler: str) -> Iterator[Any]:
    try:
        from distributed import Client, KilledWorker
    except ImportError as error:
        raise EdgeprobeError("--scheduler needs Dask: pip install distributed") from error
    try:
        client = Client(scheduler, set_as_default=False)
    except (OSError, ValueError) as error:
        raise EdgeprobeError(
            f"Cannot reach the Dask scheduler {scheduler}: {first_line(error).rstrip('.')}. "
            "Give the address that `dask scheduler` printed."
        ) from error
    with _without_tracebacks(), client:
        if not client.nthreads():
            log.info("Waiting for a worker to join %s", scheduler)
        try:
            yield client
        except (KilledWorker, CancelledError) as error:
            raise EdgeprobeError(
                f"The cluster at {scheduler} lost its scheduler, or several workers on one task. "
                "See their logs, and start the same command again: it goes on from what is stored."
            ) from error


@contextmanager
def _without_tracebacks() -> Iterator[None]:
    """Silence the traceback that Dask's client logs when it loses its scheduler."""
    logger = logging.getLogger("distributed.client")
    with ExitStack() as undo:
        undo.callback(logger.setLevel, logger.level)
        logger.setLevel(logging.CRITICAL)
        yield
