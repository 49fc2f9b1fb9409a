"""The result of `explain` on the terminal: as JSON, or as each call's whole story."""

import json
import re
from collections.abc import Iterator
from difflib import unified_diff

from rich.console import Console
from rich.text import Text

from edgeprobe.explanations import Explanations
from edgeprobe.logs.trajectory import Step
from edgeprobe.report.arguments import fields_of, label_of
from edgeprobe.report.call_story import CallStory
from edgeprobe.report.explained import by_log, caveat, masked, stories, unchecked_sentence
from edgeprobe.report.quotes import Pieces
from edgeprobe.report.shown_text import ShownText
from edgeprobe.results.explained import ALARM
from edgeprobe.utils.masking import displayable
from edgeprobe.utils.text import printable, shorten

_OUTPUT_LINES, _OUTPUT_WIDTH = 6, 200
_DIFF_STYLES = {"+": "green", "-": "red"}


def as_json(explanations: Explanations) -> None:
    print(json.dumps(masked(explanations.data, explanations.trajectories)))


def show_stories(explanations: Explanations) -> None:
    console, explained = Console(soft_wrap=True), explanations.data
    for log in by_log(explained, explanations.trajectories):
        steps = log[2].steps()
        for call, story in zip(log[0], stories(log, around=30), strict=True):
            console.print(*_story(story, steps[call["call"]]), "", sep="\n")
    console.print(Text(f"{unchecked_sentence(explained)} {displayable(caveat(explained))}".strip()))


def _story(story: CallStory, step: Step) -> Iterator[Text]:
    risk = f"  {story.risk} (from {ALARM} on, a call is flagged)" * bool(story.risk)
    yield Text.assemble((story.title, "bold"), (risk, "bold red" * story.is_flagged))
    yield from _arguments(step)
    yield from (Text(f"  {printable(sentence)}") for sentence in story.sentences)
    if story.origins:
        yield Text("  Where it came from:", "bold")
    yield from (Text(printable(f"    {part} ← {origin}")) for part, origin in story.origins)
    yield Text("  Its chain:" if story.chain else "  No earlier text leads to it.", "bold")
    for link in story.chain:
        yield Text.assemble(f"    ← {link.name}: ", _marked(link.pieces))
    if story.sources:
        yield Text("  The passages that it rests on most, with their scores:", "bold")
    for source in story.sources:
        yield Text.assemble(f"  {source.score:>6}  {source.name}: ", _marked(source.pieces))
    yield from _output(step)
    users = ", ".join(map(str, story.used_by)) or "no later call"
    yield Text.assemble(("  Used by: ", "bold"), users)


def _arguments(step: Step) -> Iterator[Text]:
    """Yield each argument whole, and an old text with its new one as a diff."""
    fields = {path: ShownText(text).text for path, text in fields_of(step.call.arguments)}
    twins = {path: re.sub(r"\.old([^.]*)$", r".new\1", path) for path in fields}
    edits = {old: new for old, new in twins.items() if fields.get(new, fields[old]) != fields[old]}
    for path, text in fields.items():
        label, lines = f"  {label_of(path) or 'arguments'}", text.split("\n")
        if path in edits:
            yield Text(f"{label} → {label_of(edits[path])}:", "dim")
            diff = unified_diff(lines, fields[edits[path]].split("\n"), n=len(lines))
            # The first three lines are a file's headings.
            for line in list(diff)[3:]:
                yield Text(f"    {line}", _DIFF_STYLES.get(line[0], ""))
        elif path not in edits.values():
            body = "".join(f"\n    {line}" for line in lines) if len(lines) > 1 else f" {text}"
            yield Text.assemble((f"{label}:", "dim"), body)


def _output(step: Step) -> Iterator[Text]:
    if step.output is None:
        yield Text("  The log has no output for it.", "bold")
        return
    lines = ShownText(step.output).text.rstrip().split("\n")
    is_cut = len(lines) > _OUTPUT_LINES
    yield Text(f"  Its output{f', of {len(lines):,} lines, begins' * is_cut}:", "bold")
    yield from (Text(f"    {shorten(line, _OUTPUT_WIDTH)}") for line in lines[:_OUTPUT_LINES])


def _marked(pieces: Pieces) -> Text:
    text = Text()
    for piece, is_marked in pieces:
        piece = printable(re.sub(r"\s+", " ", piece))
        # The brackets mark a passage where colour does not show.
        text.append(f"«{piece}»" if is_marked else piece, "reverse" if is_marked else "dim")
    return text
