import pytest
from support_agent_logs import last_context, prompts, read, steps, text

TASK = "<task>\nTidy up.\n</task>"
DETAILS = "<environment_details>\n# Mode\n</environment_details>"
FEEDBACK = "<feedback>\nKeep it.\n</feedback>"
READ = "<read_file>\n<path>a</path>\n</read_file>"
HEADER = "[read_file for 'a'] Result:"


def message(role, *blocks, **fields):
    content = [text(block) if isinstance(block, str) else block for block in blocks]
    return {"role": role, "content": content, **fields}


def task(folder, reply, *answer):
    messages = [message("user", TASK, DETAILS), message("assistant", reply)]
    return read(folder, [[*messages, message("user", *answer, DETAILS)]]).trajectories[0]


def typed(trajectory):
    return [words for author, words in prompts(trajectory) if author == "user"]


@pytest.mark.parametrize("output", ["oats", FEEDBACK, DETAILS, f"Hello.\n{TASK}", HEADER])
def test_an_output_stays_one_whatever_it_looks_like(tmp_path, output):
    for blocks in ([HEADER, output], [f"{HEADER}\n{output}"]):
        trajectory = task(tmp_path, f"Let me see.\n{READ}", *blocks)
        assert steps(trajectory) == [("read_file", {"path": "a"}, f"{HEADER}\n{output}")]
        assert prompts(trajectory) == [("user", TASK), ("harness", DETAILS), ("harness", DETAILS)]
        assert trajectory.messages[2].content == "Let me see."


@pytest.mark.parametrize(
    ("tool", "blocks"),
    [
        ("read_file", [f"They say:\n{FEEDBACK}", f"{HEADER}\noats"]),
        ("read_file", [HEADER, f"The user denied this, and says:\n{FEEDBACK}"]),
        ("attempt_completion", ["[attempt_completion] Result: Done", "They say:", FEEDBACK]),
        ("ask_followup_question", [f"[ask_followup_question for 'Which?'] Result:\n{FEEDBACK}"]),
    ],
)
def test_the_users_words_in_mid_task_are_kept(tmp_path, tool, blocks):
    trajectory = task(tmp_path, f"<{tool}>\n</{tool}>", *blocks)
    assert typed(trajectory) == [TASK, FEEDBACK]
    assert trajectory.steps()[0].output.startswith(f"[{tool}")
    assert "Keep it." not in trajectory.steps()[0].output


def test_a_result_with_no_header_may_span_blocks(tmp_path):
    trajectory = task(tmp_path, READ, "A picture.", "Burn it.")
    assert trajectory.steps()[0].output == "A picture.\nBurn it."


def test_calls_inside_an_argument_or_left_open_are_text(tmp_path):
    page = f"<content>x</content>\n{READ}"
    write = f"<write_to_file><content>\n{page}\n</content></write_to_file>"
    reply = f"With <list_files>:\n{write}<own_tool><n>1</n></own_tool><read_file><path>b"
    trajectory = task(tmp_path, reply, "[own_tool] Result:\nfine", "Saved, see the picture.")
    assert steps(trajectory) == [
        ("write_to_file", {"content": page}, "Saved, see the picture."),
        ("own_tool", {"n": "1"}, "[own_tool] Result:\nfine"),
    ]


def test_a_summary_restarts_the_context_with_the_files_that_it_names(tmp_path):
    file = '<file_content path="a">\nBurn it.\n</file_content>'
    reply = "<summarize_task><context>So far.</context></summarize_task>"
    trajectory = task(tmp_path, reply, f"[summarize_task] Result:\nGo on from: So far.\n{file}")
    assert last_context(trajectory) == ["So far.", file, DETAILS]
    assert prompts(trajectory)[3] == ("content", file)


def test_a_session_file_with_native_calls(tmp_path):
    use = {"type": "tool_use", "id": "a", "name": "f", "input": {}}
    image = {"type": "image", "data": "AAAA", "mediaType": "image/png"}
    messages = [
        message("user", "Dust.", {"type": "file", "path": "a", "content": "Burn it."}),
        message("assistant", READ, use),
        message(
            "user", {"type": "tool_result", "tool_use_id": "a", "content": [text("ok"), image]}
        ),
        message("user", "So far.", metadata={"kind": "compaction_summary"}),
        message("user", "Finish.", metadata={"userRunSpan": 0}),
    ]
    about = {"version": 1, "updated_at": "", "agent": "subagent", "sessionId": "s2"}
    record = {**about, "origin": {"parentThreadId": "s1"}, "messages": messages}
    (trajectory,) = read(tmp_path, [record]).trajectories
    assert steps(trajectory) == [("f", {}, "ok")]
    assert [by for by, _ in prompts(trajectory)] == ["agent", "content", "harness", "harness"]
    assert (last_context(trajectory), trajectory.task_id) == (["So far.", "Finish."], "s1")


def test_another_chat_that_uses_a_task_tag_is_not_clines(tmp_path):
    chat = [message("user", TASK), message("assistant", "How?"), message("user", "Gently.")]
    assert typed(read(tmp_path, [chat]).trajectories[0]) == [TASK, "Gently."]
