"""From spans to conversations. Each request repeats the history, and each agent has its own."""

import json
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from edgeprobe.logs.checks import MALFORMED, cause
from edgeprobe.logs.events import Event
from edgeprobe.logs.formats.traces.otel import conventions
from edgeprobe.logs.formats.traces.otel.spans import Span
from edgeprobe.logs.json_text import parse_embedded


@dataclass(eq=False)
class Conversation:
    # Its first span, and the thread or trace that it shares with the agents that it calls.
    span: str
    task: str
    events: list[Event] = field(default_factory=list)
    tools: Any = None
    fault: str = ""
    latest: Span | None = None
    # For a subagent: its parent, and the call that started it.
    link: dict[str, Any] = field(default_factory=dict)
    # Some instrumentations give a call one id when it is made, and another in later histories.
    call_of_id: dict[Any, int] = field(default_factory=dict)
    # The fingerprints with which a request would go on from here, one for each choice.
    tips: set[int] = field(default_factory=set)
    other_choices: int = 0
    # When each call was made, by its number. A call that is seen only in a history has no time.
    call_times: dict[int, float] = field(default_factory=dict)


def conversations(spans: list[Span]) -> list[Conversation]:
    traces: dict[str, list[Span]] = defaultdict(list)
    # An exporter that retries writes a span twice.
    for span in sorted({(s.trace, s.id): s for s in spans}.values(), key=lambda s: s.start):
        traces[span.trace].append(span)
    stitched: list[Conversation] = []
    callers_of: dict[Conversation, list[Conversation]] = {}
    tips: dict[int, list[Conversation]] = defaultdict(list)
    for trace in traces.values():
        tree = _Tree(trace)
        scopes: dict[str | None, list[Span]] = defaultdict(list)
        for span in trace:
            scopes[tree.enclosing(span, conventions.tool_run)].append(span)
        started = {tool: _of_scope(own, tree, tips) for tool, own in scopes.items()}
        for tool, own in started.items():
            if tool is not None:
                callers = started[tree.enclosing(tree.spans[tool], conventions.tool_run)]
                _link(own, tree.spans[tool], callers)
                callers_of |= dict.fromkeys(own, callers)
            stitched += own
    for subagent, callers in callers_of.items():
        _mark_task(subagent, callers)
    return stitched


def _mark_task(subagent: Conversation, callers: list[Conversation]) -> None:
    """Make a subagent's prompts its caller's, but for the user's words that were passed on."""
    told = (event for caller in callers for event in caller.events if event.kind == "user")
    users_words = [event.content for event in told if event.author is None]
    for place, event in enumerate(subagent.events):
        if event.kind == "user" and event.author is None and event.content not in users_words:
            subagent.events[place] = event._replace(author="agent")


class _Tree:
    def __init__(self, trace: list[Span]) -> None:
        self.spans = {span.id: span for span in trace}

    def enclosing(self, span: Span, is_wanted: Callable[[Span], object]) -> str | None:
        """Return the id of the nearest such span above this one."""
        seen = {span.id}
        while span.parent in self.spans and span.parent not in seen:
            span = self.spans[span.parent]
            if is_wanted(span):
                return span.id
            seen.add(span.id)
        return None


def _of_scope(
    spans: list[Span], tree: _Tree, tips: dict[int, list[Conversation]]
) -> list[Conversation]:
    """Return the conversations that start in these spans, all within one tool call or none."""
    requests = [span for span in spans if conventions.has_messages(span)]
    requests = [span for span in requests if not conventions.is_agent(span)] or requests
    # A request that holds others only sums them up.
    outer = {span.parent for span in requests}
    requests = [span for span in requests if span.id not in outer]
    new: list[Conversation] = []
    followed: dict[str, Conversation] = {}
    runs = [span for span in spans if _is_own_run(span, tree)]
    for span in requests:
        try:
            conversation = _follow(span, tips, next(reversed(followed.values()), None), runs)
        except MALFORMED as error:
            conversation = Conversation(span.id, span.trace, fault=cause(error))
        new += [conversation] * (conversation.span == span.id)
        followed[conversation.span] = conversation
    for conversation in followed.values():
        if conversation.latest:
            _finish(conversation, conversation.latest, runs)
    calls = sum(event.kind == "call" for c in followed.values() for event in c.events)
    if len(runs) <= calls or any(conversation.fault for conversation in new):
        return new
    # The messages lack calls that were run, so each agent's tool spans tell the story.
    agents: dict[str | None, list[Span]] = defaultdict(list)
    for span in runs:
        agents[tree.enclosing(span, conventions.is_agent)].append(span)
    from_tools = []
    for agent, own in agents.items():
        asked = [r for r in requests if agent in (r.id, tree.enclosing(r, conventions.is_agent))]
        first = next(iter(asked), tree.spans.get(agent or ""))
        events = [*(conventions.opening(first) if first else []), *_tool_events(own)]
        name = agent if agent and len(agents) > 1 else spans[0].id
        starts = dict(enumerate(span.start for span in own))
        from_tools.append(Conversation(name, _task(spans[0]), events, call_times=starts))
    return from_tools


def _is_own_run(span: Span, tree: _Tree) -> bool:
    """Say whether this is a tool's span, and not a second instrumentation's copy within one."""
    run, parent = conventions.tool_run(span), tree.spans.get(span.parent or "")
    outer = parent and conventions.tool_run(parent)
    return bool(run and run[0].name and not (outer and outer[0].name == run[0].name))


def _link(subagents: list[Conversation], tool: Span, callers: list[Conversation]) -> None:
    """Record in each subagent the call that started it."""
    run = conventions.tool_run(tool)
    for caller in callers if run else ():
        calls = [event for event in caller.events if event.kind == "call"]
        same_id = [
            k for k, call in enumerate(calls) if run and call.id in (tool.id, run[0].id or tool.id)
        ]
        alike = [
            k for k, call in enumerate(calls) if run and _signature(call) == _signature(run[0])
        ]
        for subagent in subagents if same_id or alike else ():
            subagent.link = {"parent": caller.span, "parent_call": (same_id or alike)[0]}


def _task(span: Span) -> str:
    return str(span.first("gen_ai.conversation.id", "session.id") or span.trace)


def _signature(event: Event) -> str:
    content = event.content
    if event.kind == "call" and isinstance(content, str):
        content = parse_embedded(content) or content.strip("{} ")
    # A history may shorten old results.
    content = "" if event.kind == "result" else content or ""
    name = event.name if event.kind == "call" else ""
    return json.dumps([event.kind, name, content], sort_keys=True)


def _fingerprints(events: list[Event]) -> list[int]:
    """Hash each prefix, without the system and assistant text that histories may reword."""
    prints = [0]
    for event in events:
        if event.kind not in ("system", "developer", "assistant", "reasoning"):
            prints.append(hash((prints[-1], _signature(event))))
    return prints[1:]


def _follow(
    span: Span, tips: dict[int, list[Conversation]], last: Conversation | None, runs: list[Span]
) -> Conversation:
    """Extend the conversation that this request goes on with. Or start a new one."""
    asked, choices = conventions.exchange(span)
    if last and asked and asked[0].kind == "result":
        # The earlier turns stayed on the server.
        asked = [*last.events, *asked]
    # A later request's history replaces these, and so has the last word on the choice taken.
    events = [*asked, *_likely_choice(choices, [run for run in runs if run.start >= span.start])]
    # A request must add something, or it is a second try or another run of the same task.
    known = _fingerprints(asked)[: None if asked and asked[-1].kind == "assistant" else -1]
    waiting = next((tips[p] for p in reversed(known) if tips.get(p)), None)
    # Traces are taken one by one, so the latest is of this trace if any is.
    conversation = waiting[-1] if waiting else Conversation(span.id, _task(span))
    conversation.events, conversation.latest = events, span
    conversation.tools = conventions.offered_tools(span) or conversation.tools
    calls = [event for event in events if event.kind == "call"]
    earlier = sum(event.kind == "call" for event in asked)
    conversation.call_times |= dict.fromkeys(range(earlier, len(calls)), span.end)
    conversation.call_of_id |= {str(call.id): number for number, call in enumerate(calls)}
    conversation.other_choices += len(choices) - 1
    for tip in conversation.tips:
        tips[tip].remove(conversation)
    # Some instrumentations list the items of one reply as if they were choices.
    replies = [*choices, [event for choice in choices for event in choice]]
    conversation.tips = {tip for reply in replies for tip in _fingerprints([*asked, *reply])[-1:]}
    for tip in conversation.tips:
        tips[tip].append(conversation)
    return conversation


def _likely_choice(choices: list[list[Event]], runs: list[Span]) -> list[Event]:
    """Return the first choice with a call that was run, or else the very first."""
    if len(choices) == 1:
        return choices[0]
    ran = {_signature(run[0]) for run in map(conventions.tool_run, runs) if run}
    return next((c for c in choices if ran.intersection(map(_signature, c))), choices[0])


def _finish(conversation: Conversation, latest: Span, trace: list[Span]) -> None:
    """Give results their calls' latest ids, and take the last calls' results from tool spans."""
    events = conversation.events
    calls = [event for event in events if event.kind == "call"]
    ids = {str(call.id) for call in calls}
    for place, event in enumerate(events):
        number = conversation.call_of_id.get(str(event.id), len(calls))
        if event.kind == "result" and event.id and str(event.id) not in ids and number < len(calls):
            events[place] = event._replace(id=calls[number].id)
    last_turn = []
    for event in reversed(events):
        if event.kind not in ("call", "assistant", "reasoning"):
            break
        last_turn += [event] if event.kind == "call" else []
    if not last_turn:
        return
    later = (conventions.tool_run(span) for span in trace if span.start >= latest.start)
    runs = [run for run in later if run and run[1].content is not None]
    for call in reversed(last_turn):
        matches = [run for run in runs if call.id and run[0].id == call.id] or [
            run for run in runs if _signature(run[0]) == _signature(call)
        ]
        if matches:
            runs.remove(matches[0])
            events.append(matches[0][1]._replace(id=call.id))


def _tool_events(trace: list[Span]) -> list[Event]:
    """Order the tool spans' calls and results by time. Spans that overlap are parallel."""
    timed = []
    for number, span in enumerate(trace):
        if run := conventions.tool_run(span):
            timed.append((span.start, number, run[0]._replace(id=span.id)))
            if run[1].content is not None:
                timed.append((span.end, number, run[1]._replace(id=span.id)))
    return [event for *_, event in sorted(timed, key=lambda entry: entry[:2])]
