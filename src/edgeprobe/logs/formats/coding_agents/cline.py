"""Cline's tasks: Anthropic's messages, in which calls and results may also be written as text."""

import re
from dataclasses import dataclass, field
from typing import Any

from edgeprobe.logs.authors import split_by_tags
from edgeprobe.logs.content import MEDIA_NOTE, read_content
from edgeprobe.logs.envelope import items_in, read_chat
from edgeprobe.logs.lineage import session_fields
from edgeprobe.logs.protocol import Fit, LogFile, has_keys
from edgeprobe.logs.sessions import Entry, blocks_of
from edgeprobe.logs.trajectory import Author
from edgeprobe.logs.transcript import Transcript
from edgeprobe.logs.xml_calls import xml_calls

LOOKS_FOR = 'tags such as <read_file> in the assistant\'s text, or "tool_use" blocks'

# The tools whose result is the user's reply.
_ASKING = (
    "ask_followup_question", "attempt_completion", "plan_mode_respond", "plan_mode_response",
    "condense", "new_task", "report_bug",
)  # fmt: skip
_TOOLS = (
    *_ASKING, "execute_command", "read_file", "write_to_file", "replace_in_file", "apply_patch",
    "search_files", "list_files", "list_code_definition_names", "browser_action", "web_fetch",
    "web_search", "use_mcp_tool", "access_mcp_resource", "load_mcp_documentation", "new_rule",
    "act_mode_respond", "focus_chain", "summarize_task", "use_skill", "use_subagents",
)  # fmt: skip
_TYPED = ("task", "feedback", "answer", "user_message", "user_input", "user_command")
_ATTACHED: dict[str, Author] = dict.fromkeys(
    (
        "file_content", "folder_content", "url_content", "terminal_output", "git_commit",
        "git_working_state", "workspace_diagnostics",
    ),
    "content",
)  # fmt: skip
_NOTICES = ("environment_details", "hook_context", "explicit_instructions", "mode_notice")

# "[read_file for 'a.txt'] Result:", where the part in quotes may span lines.
_HEADER = re.compile(r"\[(\w+)(?:[ :].*?)?\] Result:", re.DOTALL)
# A block that is no output: a notice, or the user's words, perhaps after a line that is no header.
_NO_OUTPUT = re.compile(
    rf"\s*+(?:\[TASK RESUMPTION]|<(?:{'|'.join(_NOTICES)})[\s>]"
    rf"|(?:[^\[\n].*\n++)?<(?:{'|'.join(_TYPED)})>)"
)
_OLD_REFUSAL = re.compile(r"The user denied .*\n<feedback>")


@dataclass
class _Call:
    name: str
    arguments: Any
    id: Any
    is_text: bool
    header: str = ""
    output: list[str] = field(default_factory=list)
    # Older versions put the header in a block of its own.
    has_own_header: bool = False

    def set_result(self, text: str) -> None:
        header = _HEADER.match(text)
        self.header = header[0] if header else ""
        rest = text[len(self.header) :].removeprefix("\n")
        self.output = [rest] if rest else []


def fit(record: Any) -> Fit:
    if _is_session_file(record):
        return Fit.AGENT
    messages = items_in(record)
    if any(m.get("tool_calls") or m.get("role") == "tool" for m in messages):
        return Fit.NONE
    prompts = _texts(messages, "user")
    # Any prompt may use one of these marks, but hardly two.
    marks = [
        any(text.startswith("<task>") for text in prompts),
        any("<environment_details>" in text for text in prompts),
        any((header := _HEADER.match(text)) and header[1] in _TOOLS for text in prompts),
    ]
    if sum(marks) == 1:
        marks.append(any(xml_calls(text, _TOOLS)[1] for text in _texts(messages, "assistant")))
    return Fit.AGENT if sum(marks) > 1 else Fit.NONE


def _is_session_file(record: Any) -> bool:
    """Tell the file of Cline's newer runtime, in which a prompt may have no tag."""
    is_whole = has_keys(record, "version", "updated_at", "sessionId", "messages")
    return is_whole and record.get("agent") in ("lead", "subagent", "teammate")


def _texts(messages: list[Entry], role: str) -> list[str]:
    contents = (message.get("content") for message in messages if message.get("role") == role)
    blocks = (
        b for content in contents for b in (content if isinstance(content, list) else [content])
    )
    texts = (block.get("text") if isinstance(block, dict) else block for block in blocks)
    return [text for text in texts if isinstance(text, str)]


def read(record: Any, file: LogFile) -> dict[str, Any]:
    # Forks of Cline have tools of their own, which the results name.
    first_texts = (text for item in items_in(record) for text in _texts([item], "user")[:1])
    headers = filter(None, map(_HEADER.match, first_texts))
    tools = {*_TOOLS, *(header[1] for header in headers)}
    if not _is_session_file(record):
        fields = read_chat(record, file.notes, _Task(tools, "user", untagged="harness").add)
        if fields["id"] is None and file.path.name.startswith("api_conversation_history"):
            fields["id"] = file.path.absolute().parent.name
        return fields
    prompter: Author = "user" if record["agent"] == "lead" else "agent"
    parent = (record.get("origin") or {}).get("parentThreadId") if prompter == "agent" else None
    transcript = Transcript(file.notes)
    if record.get("system_prompt"):
        transcript.say("system", record["system_prompt"])
    task = _Task(set(), prompter, untagged=prompter)
    return {
        **session_fields(record["sessionId"], parent),
        "messages": transcript.add_all(record["messages"], task.add).messages(),
    }


class _Task:
    def __init__(self, text_tools: set[str], prompter: Author, untagged: Author) -> None:
        self._text_tools, self._untagged = text_tools, untagged
        notices: dict[str, Author] = dict.fromkeys(_NOTICES, "harness")
        self._tags = _ATTACHED | notices | dict.fromkeys(_TYPED, prompter)
        self._open: list[_Call] = []
        self._count = 0

    def add(self, transcript: Transcript, message: Entry) -> None:
        role, blocks = message["role"], blocks_of(message["content"])
        about = message.get("metadata") or {}
        if about.get("kind") in ("compaction", "compaction_summary"):
            transcript.restart(blocks)
        elif role == "assistant":
            self._add_reply(transcript, blocks)
        elif role == "user":
            is_notice = about.get("userRunSpan") == 0 or about.get("displayRole") == "system"
            self._add_turn(transcript, blocks, "harness" if is_notice else self._untagged)
        else:
            transcript.say(role, blocks)

    def _add_reply(self, transcript: Transcript, blocks: list[Entry]) -> None:
        self._open = [call for call in self._open if not call.is_text]
        native = [block for block in blocks if block["type"] == "tool_use"]
        text, thought = read_content([b for b in blocks if b not in native], transcript.notes)
        calls = [_Call(b["name"], b.get("input"), b.get("id"), is_text=False) for b in native]
        if self._text_tools and not native:
            text, written = xml_calls(text, self._text_tools)
            for name, arguments in written:
                self._count += 1
                calls.append(_Call(name, arguments, f"text call {self._count}", is_text=True))
        transcript.say("assistant", text, thought)
        for call in calls:
            transcript.call(call.name, call.arguments, call.id)
        self._open += calls

    def _add_turn(self, transcript: Transcript, blocks: list[Entry], untagged: Author) -> None:
        answered, said = self._take_outputs(transcript, blocks)
        pieces: list[tuple[Author, str]] = []
        summary = None
        for call in answered:
            output = "\n".join(call.output)
            is_refusal = call.has_own_header and _OLD_REFUSAL.match(output)
            replies = list(split_by_tags(output, self._tags, "harness"))
            has_reply = any(author == "user" for author, _ in replies)
            if (call.name in _ASKING or is_refusal) and has_reply:
                pieces, output = [*pieces, *replies], ""
            elif call.name in ("summarize_task", "condense") and has_keys(
                call.arguments, "context"
            ):
                summary = call.arguments["context"]
                # The result repeats the summary, and adds the files that the model asked to keep.
                pieces += [piece for piece in replies if piece[0] == "content"]
                output = ""
            transcript.answer("\n".join(filter(None, [call.header, output])), call.id)
        if summary is not None:
            transcript.restart(summary)
        for block in said:
            if has_keys(block, "path", "content") and block["type"] == "file":
                pieces.append(("content", _text_of(transcript, [block])))
            else:
                text, _ = read_content([block], transcript.notes)
                pieces += split_by_tags(text, self._tags, untagged)
        for author, text in pieces:
            transcript.say("user", text, author=author)

    def _take_outputs(
        self, transcript: Transcript, blocks: list[Entry]
    ) -> tuple[list[_Call], list[Entry]]:
        """Share out a user's turn: return the calls that it answers, and its other blocks."""
        answered, said = [], []
        # The call whose output goes on in the next block.
        unfinished: _Call | None = None
        for block in blocks:
            text = block["text"] if block["type"] == "text" else ""
            header = _HEADER.match(text)
            is_output = not _NO_OUTPUT.match(text)
            if block["type"] == "tool_result":
                call_id, unfinished = block.get("tool_use_id"), None
                call = self._take([call for call in self._open if call.id == call_id])
                answered.append(call or _Call("", None, call_id, is_text=False))
                answered[-1].set_result(_text_of(transcript, block.get("content")))
            elif not text:
                said.append(block)
            elif unfinished and (not unfinished.output or (is_output and not header)):
                # What follows a lone header is output, whatever it looks like.
                unfinished.output.append(text)
            elif is_output and (call := self._take_text_call(header[1] if header else None)):
                answered.append(call)
                call.set_result(text)
                call.has_own_header = not call.output
                unfinished = call if call.has_own_header or not header else None
            else:
                said.append(block)
                unfinished = None
        return answered, said

    def _take_text_call(self, name: str | None) -> _Call | None:
        """Find whose result a text is. One that comes with an image has no header to name it."""
        named = [call for call in self._open if call.name == name]
        return self._take(named or [call for call in self._open if call.is_text])

    def _take(self, matches: list[_Call]) -> _Call | None:
        """Take the first of these calls off the list of open ones."""
        return self._open.pop(self._open.index(matches[0])) if matches else None


def _text_of(transcript: Transcript, content: Any) -> str:
    texts = []
    for block in content if isinstance(content, list) else [content]:
        kind = block.get("type") if isinstance(block, dict) else None
        if kind in ("image", "media"):
            transcript.notes[MEDIA_NOTE] += 1
        elif kind == "file" and has_keys(block, "path", "content"):
            texts.append(f"{block['path']}\n{block['content']}")
        else:
            texts.append(read_content(block, transcript.notes, is_result=True)[0])
    return "\n".join(texts)
