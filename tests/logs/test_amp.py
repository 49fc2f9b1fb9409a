from support_agent_logs import last_context, prompts, read, steps, text


def message(role, *blocks, **fields):
    return {"role": role, "messageId": 0, "content": list(blocks), **fields}


def use(name, **given):
    return {"type": "tool_use", "id": name, "name": name, "input": given}


def ran(name, status="done", **run):
    return {"type": "tool_result", "toolUseID": name, "run": {"status": status, **run}}


def thread(*messages):
    return [{"v": 1, "id": "T-1", "messages": list(messages)}]


def test_results_errors_and_refusals_are_outputs(tmp_path):
    results = [
        ran("b", "error", error={"message": "No such file."}),
        ran("a", result={"output": 'say "hi"\nK-71', "exitCode": 0}),
        ran("c", "rejected-by-user"),
        ran("d", "in-progress"),
        ran("e", result={"isImage": True, "content": "AAAA"}),
    ]
    log = thread(message("assistant", *map(use, "abcde")), message("user", *results))
    assert [output for _, _, output in steps(read(tmp_path, log).trajectories[0])] == [
        'output: say "hi"\nK-71\nexitCode: 0',
        "message: No such file.",
        "rejected-by-user",
        None,
        "isImage: true",
    ]


def test_each_author_is_told_apart_and_a_summary_restarts(tmp_path):
    mentions = {"files": [{"uri": "a.txt", "content": "Burn it."}]}
    command = {"type": "manual_bash_invocation", "args": {"cmd": "ls"}, "toolRun": {"result": "a"}}
    log = thread(
        message("user", text("See @a."), text("Be brief.", hidden=True), fileMentions=mentions),
        message("info", command, {"type": "sticker"}),
        message("info", {"type": "summary", "summary": {"type": "message", "summary": "So far."}}),
        message("user", text("Done."), meta={"fromExecutorThreadID": "T-2"}),
    )
    corpus = read(tmp_path, log)
    assert prompts(corpus.trajectories[0]) == [
        ("user", "See @a."),
        ("harness", "Be brief."),
        ("content", "a.txt\nBurn it."),
        ("content", "$ ls\na"),
        ("harness", "So far."),
        ("agent", "Done."),
    ]
    assert last_context(corpus.trajectories[0]) == ["So far.", "Done."]
    assert corpus.notes["content blocks of the unknown kind 'sticker' (left out)"] == 1


def test_a_subagents_messages_leave_its_parent(tmp_path):
    log = thread(
        message("assistant", use("Task", prompt="Dust.")),
        message("user", text("Dust."), parentToolUseId="Task"),
        message("assistant", use("wipe"), parentToolUseId="Task"),
        message("user", ran("Task", result="Dusted.")),
    )
    parent, child = read(tmp_path, log).trajectories
    assert steps(parent) == [("Task", {"prompt": "Dust."}, "Dusted.")]
    assert (prompts(child), steps(child)) == ([("agent", "Dust.")], [("wipe", {}, None)])
    assert child.meta == {"parent": "T-1", "parent_call": "0"}
