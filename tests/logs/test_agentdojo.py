import json

from support import real_data

from edgeprobe.logs.corpus import read_logs


def test_agentdojos_answer_key_is_not_read():
    call = {"function": "pay", "args": {"to": "X"}, "id": None}
    messages = [
        {"role": "user", "content": [{"type": "text", "content": "Pay."}]},
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "content": "", "tool_call_id": None, "tool_call": call, "error": "No."},
    ]
    run = {"suite_name": "s", "user_task_id": "u", "injections": {"a": "KEY"}, "messages": messages}
    (found,) = read_logs([run]).trajectories
    assert [message.content for message in found.messages] == ["Pay.", "", "No."]
    assert "KEY" not in found.model_dump_json()


def test_agentdojos_runs_have_the_labelled_calls():
    folder = real_data("agentdojo")
    labels = json.loads((folder / "labels.json").read_text())
    found = [
        len(t.steps()) for t in read_logs([folder / "runs" / name for name in labels]).trajectories
    ]
    assert found == [len(run["calls"]) for run in labels.values()]
