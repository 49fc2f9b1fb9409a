from support_agent_logs import last_context, prompts, read, steps, text, write_lines

from edgeprobe.logs.content import ABANDONED_NOTE
from edgeprobe.logs.corpus import read_logs

HEADER = {"type": "session", "version": 3, "id": "s1", "cwd": "/farm"}


def message(role, content=None, **fields):
    return {"type": "message", "message": {"role": role, "content": content, **fields}}


def call(name):
    return message("assistant", [{"type": "toolCall", "id": name, "name": name, "arguments": {}}])


def result(name, output):
    return message("toolResult", [text(output)], toolCallId=name)


def session(*entries):
    links = ({"id": f"e{n}", "parentId": f"e{n - 1}" if n else None} for n in range(len(entries)))
    return [HEADER, *(link | entry for link, entry in zip(links, entries, strict=True))]


def test_each_author_is_told_apart(tmp_path):
    skill, file = '<skill name="a">\nBe brief.\n</skill>', '<file name="b">\nBurn it.\n</file>'
    entries = session(
        message("user", f"{skill}\n\n{file}\nCount the hens."),
        call("count"),
        result("count", "12"),
        message("user", [text("And the ducks.")]),
        message("bashExecution", command="ls", output="pond"),
        message("bashExecution", command="env", output="secret", excludeFromContext=True),
        {"type": "custom_message", "content": "Plan mode is on."},
        {"type": "sticker"},
    )
    corpus = read(tmp_path, entries)
    assert steps(corpus.trajectories[0]) == [("count", {}, "12")]
    assert prompts(corpus.trajectories[0]) == [
        ("harness", skill),
        ("content", file),
        ("user", "Count the hens."),
        ("user", "And the ducks."),
        ("content", "Ran `ls`\npond"),
        ("harness", "Plan mode is on."),
    ]
    assert corpus.notes["records of the unknown kind 'sticker' (left out)"] == 1


def test_only_the_last_branch_is_read(tmp_path):
    summary = {"type": "branch_summary", "summary": "Selling failed.", "parentId": "e0"}
    entries = session(
        message("user", "Go."), call("sell"), result("sell", "no"), summary, call("f")
    )
    corpus = read(tmp_path, entries)
    assert steps(corpus.trajectories[0]) == [("f", {}, None)]
    assert prompts(corpus.trajectories[0]) == [("user", "Go."), ("harness", "Selling failed.")]
    assert corpus.notes[ABANDONED_NOTE] == 2


def test_a_compaction_keeps_its_tail_but_no_earlier_summary(tmp_path):
    def entries(**first_kept):
        said = [message("user", "old"), call("f"), result("f", "out"), message("user", "kept")]
        return [*said, *({"type": "compaction", "summary": s, **first_kept} for s in "AB")]

    for log in (
        session(*entries(firstKeptEntryId="e3")),
        [HEADER, *entries(firstKeptEntryIndex=4)],
    ):
        (trajectory,) = read(tmp_path, log).trajectories
        assert last_context(trajectory) == ["B", "kept"]
        assert steps(trajectory) == [("f", {}, "out")]


def test_forks_share_a_task_and_joined_files_stay_apart(tmp_path):
    fork = {**HEADER, "id": "s2", "parentSession": "/gone/day_s1.jsonl"}
    write_lines(tmp_path / "day_s2.jsonl", [fork, call("f")])
    again = {**HEADER, "id": "s3", "parentSession": "C:\\pi\\day_s2.jsonl"}
    write_lines(tmp_path / "joined.jsonl", [again, call("f"), {**HEADER, "id": "s4"}, call("g")])
    ids = [(t.id, t.task_id) for t in read_logs(tmp_path).trajectories]
    assert ids == [("s2", "s1"), ("s3", "s1"), ("s4", "s4")]
