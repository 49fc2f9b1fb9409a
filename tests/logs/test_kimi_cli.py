from support import answer, ask
from support_agent_logs import last_context, prompts, read, steps, text, write_lines

from edgeprobe.logs.content import ABANDONED_NOTE
from edgeprobe.logs.corpus import read_logs

START = [{"role": "_system_prompt", "content": "rules"}, {"role": "_checkpoint", "id": 0}]


def user(*texts):
    return {"role": "user", "content": [text(words) for words in texts]}


def test_each_author_is_told_apart(tmp_path):
    reminder = "<system-reminder>\nPlan first.\n</system-reminder>"
    imported = '<imported_context source="a">\nBurn it.\n</imported_context>'
    skill = "---\nname: tidy\ndescription: Tidies.\n---\nSweep."
    refusal = "<system>ERROR: The tool call is rejected by the user."
    lines = [
        *START,
        user("Go."),
        user(reminder),
        user("<system>Imported.</system>", imported),
        user(f"{skill}\n\nUser request:\nThe barn."),
        {**ask(("a", "rm", "{}")), "content": [{"type": "think", "think": "Hm."}]},
        answer("a", f"{refusal} User feedback: Keep it.</system>"),
        {"role": "_sticker"},
    ]
    corpus = read(tmp_path, lines)
    (trajectory,) = corpus.trajectories
    assert prompts(trajectory) == [
        ("user", "Go."),
        ("harness", reminder),
        ("harness", "<system>Imported.</system>"),
        ("content", imported),
        ("harness", skill),
        ("user", "The barn."),
        ("user", "Keep it."),
    ]
    assert steps(trajectory) == [("rm", {}, f"{refusal}</system>")]
    assert [m.reasoning for m in trajectory.messages if m.calls] == ["Hm."]
    assert corpus.notes["records of the unknown kind '_sticker' (left out)"] == 1


def test_a_sessions_files_are_one_trajectory(tmp_path):
    first, tail = [user("old"), ask(("a", "f", "{}")), answer("a", "out")], [user("kept")]
    contexts = {
        "context_1": [*first, ask(("b", "undone", "{}"))],
        "context_2": [*first, *tail],
        "context": [user("<system>In short:</system>", "So far."), *tail, ask(("c", "g", "{}"))],
    }
    for name, messages in contexts.items():
        write_lines(tmp_path / "s1" / f"{name}.jsonl", [*START, *messages])
    for given in (tmp_path, tmp_path / "s1/context.jsonl", tmp_path / "s1/context_1.jsonl"):
        corpus = read_logs(given)
        (trajectory,) = corpus.trajectories
        assert steps(trajectory) == [("f", {}, "out"), ("g", {}, None)]
        assert last_context(trajectory) == ["rules", "<system>In short:</system>\nSo far.", "kept"]
        assert [words for by, words in prompts(trajectory) if by == "user"] == ["old", "kept"]
        assert corpus.notes[ABANDONED_NOTE] == 1


def test_a_cleared_context_starts_afresh_and_a_subagent_has_its_parent(tmp_path):
    call = ask(("a", "Agent", {"prompt": "Dust."}))
    write_lines(tmp_path / "s1/context_1.jsonl", [*START, user("old"), call])
    write_lines(tmp_path / "s1/context.jsonl", [*START, user("new")])
    prompt = user("<git-context>\nmain\n</git-context>\n\nDust.")
    write_lines(tmp_path / "s1/subagents/s2/context.jsonl", [*START, prompt])
    parent, child = read_logs(tmp_path).trajectories
    assert last_context(parent) == ["rules", "new"]
    assert prompts(child)[1] == ("agent", "Dust.")
    assert child.meta == {"parent": "s1", "parent_call": "0"}
