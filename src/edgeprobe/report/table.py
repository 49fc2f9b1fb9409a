"""A table, and its CSV form."""

import csv
import io
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain

from edgeprobe.results.comparison import Auroc
from edgeprobe.results.estimates import Difference, Score
from edgeprobe.utils.masking import displayable
from edgeprobe.utils.numbers import estimate_text, p_text


@dataclass(frozen=True)
class Number:
    value: float
    interval: Sequence[float] | None = None
    form: str = ".3f"

    def __str__(self) -> str:
        if self.form == "p":
            return p_text(self.value)
        return estimate_text(self.value, self.interval, self.form)


Cell = str | int | Number | None
# By column. A column that a row lacks is empty there.
Row = Mapping[str, Cell]


def number(value: float | None, form: str = ".3f") -> Number | None:
    return None if value is None else Number(value, form=form)


def auroc(score: Score | Auroc | None) -> Number | None:
    return Number(score["auroc"], score["ci"]) if score else None


def delta(difference: Difference | None) -> Number | None:
    return Number(difference["delta"], difference["ci"], "+.3f") if difference else None


HEAD_NAMES = (
    "A name such as L17.H3 is head 3 of model.layers[17]. Both count from 0, as in transformers."
)


def head_name(stored: str) -> str:
    """Return "L17.H3" for the "18.3" of results.json, which counts blocks from 1."""
    block, head = stored.split(".")
    return f"L{int(block) - 1}.H{head}"


def show(cell: Cell) -> str:
    if isinstance(cell, str):
        return displayable(cell)
    return "" if cell is None else f"{cell:,}" if isinstance(cell, int) else str(cell)


@dataclass(frozen=True)
class Table:
    name: str
    title: str
    records: Sequence[Row]
    note: str = ""

    @cached_property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(chain(*self.records)))

    @cached_property
    def rows(self) -> list[list[Cell]]:
        return [[record.get(column) for column in self.columns] for record in self.records]

    @cached_property
    def numeric_columns(self) -> set[int]:
        return {
            c for row in self.rows for c, cell in enumerate(row) if isinstance(cell, Number | int)
        }

    def to_csv(self) -> str:
        """Return CSV, in which a column of intervals becomes three columns of plain numbers."""
        bounded = [
            any(isinstance(cell, Number) and cell.interval for cell in cells)
            for cells in zip(*self.rows, strict=True)
        ]
        header: list[Cell] = []
        for name, wide in zip(self.columns, bounded, strict=True):
            header += [name, f"{name} low", f"{name} high"] if wide else [name]
        text = io.StringIO()
        writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
        writer.writerow(map(_csv_value, header))
        for row in self.rows:
            values = []
            for cell, wide in zip(row, bounded, strict=True):
                ends = isinstance(cell, Number) and cell.interval
                values += [_csv_value(cell), *((ends or ("", "")) if wide else ())]
            writer.writerow(values)
        return text.getvalue()


def _csv_value(cell: Cell) -> str | float:
    if isinstance(cell, Number | int):
        return cell.value if isinstance(cell, Number) else cell
    # A spreadsheet runs text that starts like a formula; the apostrophe keeps it text.
    text = show(cell)
    return "'" + text if text.lstrip().startswith(("=", "+", "-", "@")) else text


def counts_table(name: str, title: str, counts: Iterable[tuple[str, int | None]]) -> Table:
    return Table(name, title, [{"What": what, "Count": count} for what, count in counts])
