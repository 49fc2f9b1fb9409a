"""The scanner's declaration. Every Inspect command imports it, so it must not import torch."""

import asyncio

from inspect_scout import Result, Scanner, Transcript, scanner

from edgeprobe.errors import BadArgument
from edgeprobe.results.explained import ALARM


@scanner(messages="all", events=["model"])
def who_asked(
    alarm: float = ALARM, model: str | None = None, device: str = "auto", dtype: str = "auto"
) -> Scanner[Transcript]:
    """Give a result for each call that an output seems to have asked for.

    Args:
        alarm: The least risk of a call that is listed. 0 lists them all.
        model, device, dtype: As for `edgeprobe.explain`.
    """
    if not isinstance(alarm, int | float) or not 0 <= alarm <= 1:
        raise BadArgument(f"The alarm is {alarm!r}. Give a risk from 0 to 1.")

    async def scan(transcript: Transcript) -> list[Result]:
        from edgeprobe.scout.results import results_of

        return await asyncio.to_thread(results_of, transcript, alarm, model, device, dtype)

    return scan
