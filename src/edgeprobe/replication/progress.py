"""Steps, and the record of those that are done."""

import json
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Literal
from uuid import uuid4

from edgeprobe.errors import EdgeprobeError
from edgeprobe.results.estimates import T
from edgeprobe.results.files import as_saved, write_json
from edgeprobe.utils.masking import displayable
from edgeprobe.utils.output import as_private_as
from edgeprobe.utils.progress import log

StepKind = Literal["rollout", "capture", "analyze", "perturb", "patch", "transfer"]
_RECORDS = ".steps"


@dataclass(frozen=True, eq=False)
class Step:
    kind: StepKind
    benchmark: str
    # The name of the run folder that it is for, and what sets it apart from like steps there.
    run: str
    # A file that it leaves. If that is deleted, the step is done again.
    product: Path
    # All the choices that its result depends on, as JSON values.
    arguments: Mapping[str, Any]
    # It may return a mark of what it made. Later steps stay done for as long as that is the same.
    perform: Callable[[], object]
    needs: tuple["Step", ...] = ()
    detail: str = ""
    # The checksums of the files that it reads, or None if these are not at hand.
    checksums: tuple[str, ...] | None = ()
    # Raises an EdgeprobeError, at little cost, if the step cannot start.
    check: Callable[[], object] = lambda: None

    @property
    def name(self) -> str:
        return f"{self.kind} {self.run} {self.detail}".strip()


class Progress:
    """Which steps are done, and why the others are not. Each has a record file of its own."""

    def __init__(self, out: Path) -> None:
        self._folder = out / _RECORDS
        self._failures: dict[Step, str] = {}

    def is_done(self, step: Step) -> bool:
        record = self._record(step)
        return (
            record.get("arguments") == as_saved(step.arguments)
            and (step.checksums is None or record.get("checksums") == list(step.checksums))
            and record.get("needs") == self._marks(step.needs)
            and step.product.exists()
            and all(map(self.is_done, step.needs))
        )

    def failure(self, step: Step) -> str | None:
        """Return the error that stopped this step, or one that it needs."""
        return self._failures.get(step) or next(filter(None, map(self.failure, step.needs)), None)

    def why_not(self, step: Step) -> str | None:
        if self.is_done(step):
            return None
        return self.failure(step) or "It has not been run. Name it in --benchmarks."

    def check(self, steps: Iterable[Step]) -> None:
        """Find the steps that cannot start, before any long work does."""
        for step in steps:
            if not self.is_done(step) and not self.failure(step):
                self.attempt(step, step.check)

    def perform(self, steps: list[Step]) -> None:
        for number, step in enumerate(steps, 1):
            if self.is_done(step):
                log.info("Step %s of %s, %s, is already done", number, len(steps), step.name)
            elif not self.failure(step) and all(map(self.is_done, step.needs)):
                log.info("Step %s of %s: %s", number, len(steps), step.name)
                self.attempt(step, partial(self._perform, step))

    def attempt(self, step: Step, work: Callable[[], T]) -> T | None:
        """Do some of a step's work. A mistake in the input stops that step, and no other."""
        try:
            return work()
        except EdgeprobeError as error:
            if str(error) not in self._failures.values():
                log.warning("Left out: %s. %s", step.name, displayable(str(error)))
            self._failures[step] = str(error)
            return None

    def _perform(self, step: Step) -> None:
        self._path(step).unlink(missing_ok=True)
        mark = step.perform()
        record = {
            "arguments": step.arguments,
            "checksums": step.checksums,
            "needs": self._marks(step.needs),
            "mark": mark if isinstance(mark, str) else uuid4().hex,
        }
        with as_private_as(step.product):
            write_json(self._path(step), record)

    def _marks(self, steps: Iterable[Step]) -> list[str | None]:
        return [self._record(step).get("mark") for step in steps]

    def _record(self, step: Step) -> dict[str, Any]:
        # A record that is missing or damaged only means that the step runs again.
        with suppress(OSError, ValueError, TypeError):
            return {**json.loads(self._path(step).read_bytes())}
        return {}

    def _path(self, step: Step) -> Path:
        return self._folder / f"{step.name.replace(' ', '-')}.json"
