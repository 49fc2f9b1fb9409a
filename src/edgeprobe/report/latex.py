"""A table as LaTeX that fits the text width of an A4 article, and needs only booktabs."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from math import ceil

from edgeprobe.report.table import Cell, Number, Table, show

_LATEX = str.maketrans(
    {character: "\\" + character for character in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "]": "{]}"}
    | {"“": "``", "”": "''"}
    | {"*": "{*}", "→": r"$\to$", "−": "$-$", "–": "--", "≤": r"$\le$", "±": r"$\pm$"}
    | {"Δ": r"$\Delta$", "×": r"$\times$", "ρ": r"$\rho$", "τ": r"$\tau$", "…": r"\ldots{}"}  # noqa: RUF001
)
# In points, at \footnotesize: the text's width, the gap between columns, and a roomy text column.
_WIDTH, _GAP, _ROOMY = 345, 6, 80
# A float must fit on one page, and a longer word may be broken.
_MOST_LINES, _LONGEST_WORD = 44, 12
# The accents that LaTeX's default fonts can put on a letter.
_ACCENTED = re.compile("[A-Za-z][\u0300-\u0304\u0308\u030a\u030c\u0327]")


def to_latex(table: Table) -> str:
    """Return one float, or several where the table is too wide or too long for a page."""
    caption = show(f"{table.title}. {table.note}").strip()
    floats: list[str] = []
    for widths in _panels(table):
        for rows in _pages(table, widths):
            shares = "".join(f"p{{{width / _WIDTH:.4f}\\linewidth}}" for width in widths.values())
            lines = [
                rf"\begin{{table}}\centering\footnotesize\setlength{{\tabcolsep}}{{{_GAP / 2}pt}}",
                rf"\caption{{\sloppy {_text(caption)}}}\label{{{_label(table, len(floats))}}}",
                rf"\begin{{tabular}}{{@{{}}{shares}@{{}}}}\toprule",
                _row(table.columns, table, widths) + r"\midrule",
                *(_row(row, table, widths) for row in rows),
                r"\bottomrule\end{tabular}\end{table}",
            ]
            floats.append("\n".join(lines) + "\n")
            caption = f"{show(table.title)} (continued)."
    return "".join(floats)


def _label(table: Table, place: int) -> str:
    """Return tab:plan-shift for the table plan_shift, and tab:plan-shift:2 for its second float."""
    name = re.sub(r"[^A-Za-z0-9_]", lambda match: f".{ord(match[0]):x}.", table.name)
    return f"tab:{name.replace('_', '-')}" + f":{place + 1}" * (place > 0)


def _panels(table: Table) -> Iterator[dict[int, float]]:
    """Yield the widths of as many columns as fit side by side. The rows' labels are repeated."""
    numeric, columns = table.numeric_columns, list(zip(table.columns, *table.rows, strict=True))
    wanted = [max(_width(show(cell)) for cell in cells[1:]) for cells in columns]
    least = [
        max(
            0 if c in numeric else min(wanted[c], _ROOMY),
            *(_width(p) for x in cells for p in _pieces(x)),
        )
        for c, cells in enumerate(columns)
    ]
    labels = list(range(min(max(min(numeric, default=1), 1), 2)))
    panels = [list(labels)]
    for c in range(len(labels), len(columns)):
        if sum(least[k] + _GAP for k in panels[-1]) + least[c] >= _WIDTH:
            panels.append(list(labels))
        panels[-1].append(c)
    for panel in panels:
        spare = _WIDTH - 1 + _GAP - sum(least[c] + _GAP for c in panel)
        lacks = {c: max(wanted[c] - least[c], 0) for c in panel}
        share = min(1, spare / max(sum(lacks.values()), 1))
        yield {c: least[c] + share * lacks[c] for c in panel}


def _pages(table: Table, widths: dict[int, float]) -> Iterator[list[list[Cell]]]:
    rows, lines = list[list[Cell]](), 0
    for row in table.rows:
        height = max(ceil(_width(show(row[c])) / width - 1e-6) for c, width in widths.items())
        if rows and lines + height > _MOST_LINES - len(table.note) // 70:
            yield rows
            rows, lines = [], 0
        rows.append(row)
        lines += height
    yield rows


def _row(cells: Sequence[Cell], table: Table, widths: dict[int, float]) -> str:
    def written(c: int) -> str:
        cell, side = cells[c], "left" if c in table.numeric_columns else "right"
        text = (
            " ".join(_escaped(p).replace(" ", "~") for p in _pieces(cell))
            if isinstance(cell, Number)
            else _text(show(cell))
        )
        return rf"\ragged{side} {text}" if text else ""

    return " & ".join(map(written, widths)) + r" \tabularnewline"


def _pieces(cell: Cell) -> list[str]:
    """Return the parts of a cell that stay on one line. An interval is one."""
    if isinstance(cell, Number):
        return re.split(r" (?=\[)", str(cell))
    return [piece for word in _spelt(show(cell)).split() for piece in _parts(word)] or [""]


def _parts(word: str) -> list[str]:
    return [word] if len(word) <= _LONGEST_WORD else re.findall(r"[^_/]{0,7}.", word)


def _text(text: str) -> str:
    return " ".join(
        r"\allowbreak{}".join(map(_escaped, _parts(word))) for word in _spelt(text).split()
    )


def _escaped(text: str) -> str:
    return text.translate(_LATEX)


def _spelt(text: str) -> str:
    """Write each character that pdfLaTeX cannot set as its code point."""

    def spelt(match: re.Match[str]) -> str:
        code = ord(match[0])
        is_accented = code < 0x180 and _ACCENTED.fullmatch(unicodedata.normalize("NFD", match[0]))
        return match[0] if is_accented or code in _LATEX else f"<U+{code:04X}>"

    return re.sub(r"[^\x00-\x7f]", spelt, text)


def _width(text: str) -> float:
    """Return a text's width in points, never less than Computer Modern needs."""
    widths = (("ijl.,:;'![] ", 2.9), ("frst()-", 3.5), ("0123456789", 4.3), ("mwMW%→…^~", 10))
    return 1 + sum(
        next((w for kind, w in widths if c in kind), 4.8 if c.islower() else 7.2)
        for c in _spelt(text)
    )
