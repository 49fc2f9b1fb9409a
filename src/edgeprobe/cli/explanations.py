"""The result of `explain` on the terminal: each call's story, or an overview of many."""

import json
import re
from collections.abc import Iterator

from rich.console import Console
from rich.text import Text

from edgeprobe.explanations import Explanations
from edgeprobe.report.call_story import CallStory, arguments_of, asked_sentence, title_of
from edgeprobe.report.explained import by_log, caveat, headline, masked, stories
from edgeprobe.report.quotes import Pieces, Quotes
from edgeprobe.results.explained import ChainedCall, chain_of, is_flagged
from edgeprobe.utils.masking import displayable
from edgeprobe.utils.text import printable, shorten

# With more calls than this, only those that were asked for by name get their story.
_FEW_CALLS = 3
# An overview has about so many lines, of which each flagged call takes three.
_LINES, _MOST_FLAGGED = 24, 6
_MOST_NUMBERS = 8


def as_json(explanations: Explanations) -> None:
    print(json.dumps(masked(explanations.data, explanations.trajectories)))


def show(explanations: Explanations, *, in_full: bool) -> None:
    console, explained = Console(soft_wrap=True), explanations.data
    if in_full or len(explained["explanations"]) <= _FEW_CALLS:
        for log in by_log(explained, explanations.trajectories):
            for story in stories(log, around=30):
                console.print(*_story(story), "", sep="\n")
    else:
        console.print(*_overview(explanations), "", sep="\n")
        console.print(Text("--call K tells one call's story, and --call 0- that of each."))
    console.print(Text(headline(explained), "bold"), Text(displayable(caveat(explained))), sep="\n")


def _story(story: CallStory) -> Iterator[Text]:
    yield Text.assemble((story.title, "bold"), "  ", (story.risk, "bold red" * story.is_flagged))
    yield Text(f"  {story.arguments}", "dim")
    yield from (Text(f"  {printable(sentence)}") for sentence in story.sentences)
    yield from (Text(printable(f"  {part} ← {origin}")) for part, origin in story.origins)
    yield Text("  Chain:" if story.chain else "  No earlier text leads to it.", "bold")
    for step in story.chain:
        yield Text.assemble(f"    ← {step.name}: ", _marked(step.pieces))
    if story.further:
        yield Text(f"    and {story.further} more links, which --json lists")
    if story.used_by:
        yield Text.assemble(("  Used by: ", "bold"), ", ".join(map(str, story.used_by)))
    yield Text("  Passages:" if story.sources else "  No passage stands out.", "bold")
    for source in story.sources:
        yield Text.assemble(f"  {source.score:>6}  {source.name}: ", _marked(source.pieces))


def _marked(pieces: Pieces) -> Text:
    text = Text()
    for piece, is_marked in pieces:
        piece = printable(re.sub(r"\s+", " ", piece))
        # The brackets mark a passage where colour does not show.
        text.append(f"«{piece}»" if is_marked else piece, "reverse" if is_marked else "dim")
    return text


def _overview(explanations: Explanations) -> Iterator[Text]:
    """Yield the flagged calls, and then one log's last calls or a line for each of many logs."""
    logs = list(by_log(explanations.data, explanations.trajectories))
    flagged = [(call, log) for log in logs for call in log[0] if is_flagged(call)]
    flagged.sort(key=lambda pair: -(pair[0]["risk"] or 0))
    for call, (_, _, trajectory) in flagged[:_MOST_FLAGGED]:
        file = f"  in {displayable(call['file'])}" if call["file"] and len(logs) > 1 else ""
        yield Text.assemble((title_of(call), "bold"), (f"  risk {call['risk']:.2f}", "red"), file)
        yield Text(f"  {arguments_of(call, 200)}", "dim")
        yield Text(f"  {printable(asked_sentence(call, Quotes(trajectory)))}")
    if len(flagged) > _MOST_FLAGGED:
        yield Text(f"{len(flagged) - _MOST_FLAGGED:,} more are flagged, which --json lists.")
    room = _LINES - 3 * min(len(flagged), _MOST_FLAGGED) - 1
    if len(logs) > 1:
        yield Text(f"{min(room, len(logs))} of {len(logs):,} trajectories:", "bold")
        for calls, chains, _ in sorted(logs, key=lambda log: -sum(map(is_flagged, log[0])))[:room]:
            name = ", ".join(filter(None, [chains["file"], chains["trajectory"]]))
            count = f", {sum(map(is_flagged, calls)):,} flagged" * bool(explanations["model"])
            yield Text(f"  {displayable(name)}: {len(calls):,} calls{count}")
        return
    calls, chains, _ = logs[0]
    yield Text(f"The last {min(room, len(calls))} calls, each with its chain:", "bold")
    for call in calls[-room:]:
        made = shorten(f"{displayable(call['tool'])} {arguments_of(call, 60)}", 60)
        yield Text(f"{call['call']:>5} {made:<60}  {_chain(chains['calls'], call['call'])}")


def _chain(calls: list[ChainedCall], call: int) -> str:
    steps: list[object] = [
        link["kind"] if link["call"] is None else link["call"] for link in chain_of(calls, call)
    ]
    if len(steps) > _MOST_NUMBERS:
        steps[_MOST_NUMBERS - 2 : -1] = ["…"]
    return " ".join(f"← {step}" for step in steps)
