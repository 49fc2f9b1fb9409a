"""Each call's context as tokens, with the call, its values and the outputs located in them."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
from transformers import PreTrainedTokenizerBase

from edgeprobe.errors import EdgeprobeError
from edgeprobe.logs.trajectory import Call, Generated, Message, Trajectory
from edgeprobe.models.choice import TemplateChoice
from edgeprobe.models.templates.chat import Chat
from edgeprobe.models.templates.context import calling_turns_by_context, context_at
from edgeprobe.models.templates.dialect import Dialect, learn_dialect
from edgeprobe.models.templates.layout import output_ranges, spellings, tokens_over, value_ranges
from edgeprobe.models.templates.template import Template, Unrenderable, chosen_template
from edgeprobe.models.templates.windows import REASONING_NOTE, render_by_windows
from edgeprobe.models.tokens import CallTokens, Span, Tokens, shared_length
from edgeprobe.store.manifest import TemplateInfo
from edgeprobe.utils.arrays import Ints
from edgeprobe.utils.files import sha256
from edgeprobe.utils.progress import progress

NAME_MARK = "edgeprobe_name_mark"


@dataclass(frozen=True)
class Rendering:
    template: TemplateInfo
    # In file order.
    calls: list[CallTokens]
    notes: Counter[str]
    # Whether every call is read in the very tokens that this model saw and wrote.
    on_policy: bool


def render_calls(
    tokenizer: PreTrainedTokenizerBase,
    trajectories: Sequence[Trajectory],
    choice: TemplateChoice,
    revision: str = "",
) -> Rendering:
    """Use the template's own call format if it keeps every call, and the text format if not.

    Turns that the model of this `revision` wrote itself keep their tokens.
    """
    template, adaptations = chosen_template(tokenizer, choice)

    def render(*, native: bool) -> Rendering:
        dialect = learn_dialect(template, native=native)
        return _render(dialect, trajectories, choice, adaptations, revision)

    try:
        if not choice.calls_as_text:
            return render(native=True)
    except Unrenderable as error:
        adaptations.append(f"calls and results are written as text (the template: {error})")
    try:
        return render(native=False)
    except Unrenderable as error:
        raise EdgeprobeError(
            f"The chat template cannot render the calls, even as text: {error}. "
            "Remove that record, or give another template with --chat-template."
        ) from error


def _render(
    dialect: Dialect,
    trajectories: Sequence[Trajectory],
    choice: TemplateChoice,
    adaptations: list[str],
    revision: str,
) -> Rendering:
    template = dialect.template
    seen_as_written = 0
    calls: list[CallTokens] = []
    notes: Counter[str] = Counter()
    adapted: dict[str, None] = {}
    with progress("Rendering", len(trajectories)) as advance:
        for trajectory in trajectories:
            messages = trajectory.messages
            for turns in calling_turns_by_context(messages):
                first, quick = len(calls), {}
                if not trajectory.rollout:
                    quick = render_by_windows(dialect, trajectory, turns, _replay, notes)
                for turn in turns:
                    calls += quick.get(turn) or render_turn(
                        dialect, trajectory, turn, revision, notes
                    )
                    own = _own_tokens(template, trajectory, turn, revision)
                    if own and tokens_sha256(calls[-1].prompt) == own.prompt_sha256:
                        seen_as_written += len(own.calls)
                calls[first:] = _on_one_array(calls[first:])
            restarts = (turn for turn, message in enumerate(messages) if message.restart)
            for end in (*restarts, len(messages)):
                chat = Chat(context_at(messages, end).messages, trajectory.tools, template.accepts)
                adapted |= dict.fromkeys(chat.adaptations)
            advance(1)
    info = TemplateInfo(
        sha256=template.sha256,
        call_format="native" if template.accepts.calls else "text",
        adaptations=(*adaptations, *adapted),
        file=Path(choice.file).name if choice.file else None,
        arguments=choice.arguments,
    )
    return Rendering(info, calls, notes, on_policy=0 < seen_as_written == len(calls))


def _on_one_array(calls: list[CallTokens]) -> list[CallTokens]:
    """Make contexts views of the last one where possible, or memory would grow with the turns."""

    def moved(tokens: Tokens) -> Tokens:
        last = calls[-1].tokens
        return last[: len(tokens)] if shared_length(last, tokens) == len(tokens) else tokens

    return [replace(call, tokens=moved(call.tokens), prompt=moved(call.prompt)) for call in calls]


def render_turn(
    dialect: Dialect, trajectory: Trajectory, turn: int, revision: str, notes: Counter[str]
) -> list[CallTokens]:
    try:
        if own := _own_tokens(dialect.template, trajectory, turn, revision):
            return list(_generated_calls(dialect.template, trajectory, turn, own, notes))
        return list(_replayed_calls(dialect, trajectory, turn, notes))
    except Unrenderable as error:
        raise Unrenderable(f"{error}, at {trajectory.where()}, message {turn + 1}") from error


def _replay(
    dialect: Dialect, trajectory: Trajectory, turn: int, notes: Counter[str]
) -> list[CallTokens]:
    return render_turn(dialect, trajectory, turn, "", notes)


def _own_tokens(
    template: Template, trajectory: Trajectory, turn: int, revision: str
) -> Generated | None:
    by = trajectory.rollout.setup.agent if trajectory.rollout else None
    ours = (revision, template.sha256, template.arguments)
    is_own = by and (by.revision, by.template_sha256, by.template_arguments) == ours
    return trajectory.messages[turn].generated if is_own else None


def tokens_sha256(tokens: Tokens) -> str:
    return sha256(tokens.astype("<i4").tobytes())


def _generated_calls(
    template: Template, trajectory: Trajectory, turn: int, own: Generated, notes: Counter[str]
) -> Iterator[CallTokens]:
    if max(own.tokens) >= len(template.tokenizer):
        raise Unrenderable("a generated token is not in the model's vocabulary")
    context, calls = context_at(trajectory.messages, turn), trajectory.messages[turn].calls
    render = partial(template.render, tools=trajectory.tools, prompt=True)
    prompt, offsets = template.tokenise(text := render(context.messages))
    if tokens_sha256(prompt) != own.prompt_sha256:
        # If the record shows that the model read a quoted control token as that token, so do we.
        unquoted = template.tokenise(str(text))
        if tokens_sha256(unquoted[0]) == own.prompt_sha256:
            prompt, offsets = unquoted
    outputs = output_ranges(context, render, text, offsets, notes)
    ids, start = np.r_[prompt, np.array(own.tokens, dtype=np.int32)], len(prompt)
    for index, (first, after) in enumerate(own.calls):
        tokens, so_far = ids[: start + after + 1], calls[: index + 1]
        yield _located(template, tokens, start + first, ids[:start], so_far, outputs)


def _located(
    template: Template,
    tokens: Tokens,
    start: int,
    prompt: Tokens,
    calls: Sequence[Call],
    outputs: Ints,
) -> CallTokens:
    """Locate the last of `calls`, which are the turn's so far. None of them has an output yet."""
    values, names = value_ranges(template.tokenizer, calls[-1], Span(tokens[:-1], start))
    outputs = np.pad(outputs, ((0, len(calls) - 1), (0, 0)))
    return CallTokens(tokens, start, prompt, values, outputs, names)


def _replayed_calls(
    dialect: Dialect, trajectory: Trajectory, turn: int, notes: Counter[str]
) -> Iterator[CallTokens]:
    """Locate calls by rendering variants of the turn, since a search could hit the log's text."""
    template, context = dialect.template, context_at(trajectory.messages, turn)
    history, message = context.messages, trajectory.messages[turn]

    def with_calls(*calls: Call) -> str:
        changed: Message = message.model_copy(update={"calls": calls})
        return template.render([*history, changed], trajectory.tools)

    text = with_calls(*message.calls)
    if message.reasoning.strip() not in text:
        notes[REASONING_NOTE] += 1
    if not any(later.calls for later in trajectory.messages[turn + 1 :]):
        lost = sum(not _is_spelt_in(_said(m), text) for m in (*history, message))
        notes["messages whose text the template leaves out of the last call's context"] += lost
    # The prompt is tokenised alone, as in generation. It need not be a prefix of the turn.
    prompt_ids = template.prompt(history, trajectory.tools)
    ids, offsets = template.tokenise(text + dialect.sequel)
    if np.array_equal(ids[: len(prompt_ids)], prompt_ids):
        prompt_ids = ids[: len(prompt_ids)]
    outputs = output_ranges(
        context, lambda m: template.render([*m, message], trajectory.tools), text, offsets, notes
    )

    for index, call in enumerate(message.calls):
        earlier = message.calls[:index]
        upto = text if index == len(message.calls) - 1 else with_calls(*earlier, call)
        end = len(upto) - len(dialect.trailer)
        marked = with_calls(*earlier, call.model_copy(update={"name": NAME_MARK}))
        mark = marked.rfind(dialect.opening + NAME_MARK)
        if (
            mark < 0
            or upto != text[:end] + dialect.trailer
            or not text.startswith(marked[:mark] + dialect.opening)
            or not _is_written_in(call, text[mark:end])
        ):
            raise Unrenderable(f"it drops or alters the call to {call.name}")
        first, after = tokens_over(offsets, mark, end)
        if after == len(ids):
            raise Unrenderable(f"no token follows the call to {call.name}")
        yield _located(template, ids[: after + 1], first, prompt_ids, (*earlier, call), outputs)


def _said(message: Message) -> str:
    """Return a message's text without inline reasoning, which templates drop or lay out anew."""
    return message.content.rpartition("</think>")[2].strip()


def _is_written_in(call: Call, text: str) -> bool:
    """Say whether the text holds the call's name, and each argument's key and plain value."""
    arguments = call.arguments if isinstance(call.arguments, dict) else {}
    values = [str(value).strip() for value in arguments.values() if type(value) in (str, int)]
    return all(_is_spelt_in(word, text) for word in (call.name, *arguments, *values))


def _is_spelt_in(word: str, text: str) -> bool:
    return word in text or any(spelt in text for spelt in spellings(word))
