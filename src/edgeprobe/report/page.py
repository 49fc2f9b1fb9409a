"""One HTML file that needs nothing else, with its tables and figures as files beside it."""

from base64 import b64encode
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from pathlib import Path

from edgeprobe.report.explorer import Explorer
from edgeprobe.report.figure import Figure
from edgeprobe.report.latex import to_latex
from edgeprobe.report.overview import Overview
from edgeprobe.report.table import Table
from edgeprobe.report.templates import render_page
from edgeprobe.results.estimates import Verdict
from edgeprobe.store.layout import EXPORTS, FIGURES, REPORT, TABLES
from edgeprobe.store.replacing import exported
from edgeprobe.utils.files import file_sha256, is_intact, sha256, write_atomically
from edgeprobe.utils.output import is_forced
from edgeprobe.utils.progress import log

# A text only introduces the other parts, and is not shown without them.
Part = Table | Figure | Verdict | str
Sections = Mapping[str, Sequence[Part]]

_MEDIA = {"csv": "text/csv", "tex": "text/x-tex", "svg": "image/svg+xml", "pdf": "application/pdf"}


def write_page(
    folder: Path,
    sections: Sections,
    title: str,
    lead: list[str],
    verdicts: Sequence[Verdict] = (),
    explorer: Explorer | None = None,
    overview: Overview | None = None,
    commands: Sequence[str] = (),
) -> Path:
    filled = {}
    for name, parts in sections.items():
        kept = [part for part in parts if not isinstance(part, Table) or part.rows]
        if not all(isinstance(part, str) for part in kept):
            filled[name] = kept
    exports = {
        path: data for part in chain(*filled.values()) for path, data in _files(part).items()
    }
    _replace_exports(folder, exports)

    def downloads(part: Table | Figure) -> Iterator[tuple[str, str, str]]:
        """Yield each file's label, name and content, so that the page can be sent alone."""
        home = FIGURES if isinstance(part, Figure) else TABLES
        for kind, media in _MEDIA.items():
            if data := exports.get(f"{home}/{part.name}.{kind}"):
                address = f"data:{media};base64,{b64encode(data).decode()}"
                yield "LaTeX" if kind == "tex" else kind.upper(), f"{part.name}.{kind}", address

    fields = {"verdicts": verdicts, "overview": overview, "commands": commands}
    page = render_page(
        "run.html", title, lead, explorer, sections=filled, downloads=downloads, **fields
    )
    write_atomically(folder / REPORT, page.encode())
    return folder / REPORT


def _files(part: Part) -> dict[str, bytes]:
    if not isinstance(part, Table | Figure):
        return {}
    if isinstance(part, Figure):
        return {
            f"{FIGURES}/{part.name}.svg": part.svg.encode(),
            f"{FIGURES}/{part.name}.pdf": part.pdf,
        }
    return {
        # The byte order mark is how spreadsheets know UTF-8.
        f"{TABLES}/{part.name}.csv": part.to_csv().encode("utf-8-sig"),
        f"{TABLES}/{part.name}.tex": to_latex(part).encode(),
    }


def _replace_exports(folder: Path, exports: dict[str, bytes]) -> None:
    """Write the exports, and delete those of earlier results. The user's own files stay."""
    earlier, lines = exported(folder), [f"{name} {sha256(data)}" for name, data in exports.items()]
    # The list goes first and holds both, so that a stop leaves no file of ours unlisted.
    before = [f"{name} {file_sha256(folder / name)}" for name in earlier]
    write_atomically(folder / EXPORTS, "\n".join([*before, *lines]).encode())
    for name, data in exports.items():
        path = folder / name
        if name in earlier or not path.exists() or is_intact(path, sha256(data)) or is_forced(path):
            write_atomically(path, data)
        else:
            log.warning("%s is kept, as it is not as edgeprobe wrote it. --force replaces it", path)
    for name in earlier - exports.keys():
        (folder / name).unlink()
    write_atomically(folder / EXPORTS, "\n".join(lines).encode())
