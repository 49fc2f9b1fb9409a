"""The server policy, against a mock on 127.0.0.1."""

import json

import pytest
from support_server import HANG, completion, serving

from edgeprobe import EdgeprobeError, rollout
from edgeprobe.logs.trajectory import from_json_lines


@pytest.fixture
def serve(tmp_path, monkeypatch):
    """Runs a rollout against these answers, and then plain ones."""
    answers, requests = [], []
    for name in ("API_KEY", "ORG_ID", "PROJECT_ID"):
        monkeypatch.setenv(f"OPENAI_{name}", "secret")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Team: secret\nAuthorization: Bearer secret")
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")

    def answer(request):
        headers = request.pop("headers")
        assert "secret" not in str(headers)
        requests.append({**request, "key": headers["Authorization"]})
        return answers.pop(0) if answers else completion("Done.")

    def run(*given, limit=1, **options):
        answers[:], out = given, tmp_path / "out.jsonl"
        rollout("shop", model="m", server=url, out=out, limit=limit, **options)
        return from_json_lines(out.read_bytes()), requests

    with serving(answer) as url:
        yield run


def test_calls_results_and_settings_go_over_the_wire(serve):
    (played,), requests = serve(completion(get_policy='{"topic": "returns"}', refund="{broken"))
    assert [step.call.arguments for step in played.steps()] == [{"topic": "returns"}, "{broken"]
    assert played.rollout.malformed_calls == 1
    asked, *results = requests[1]["messages"][2:]
    assert [call["id"] for call in asked["tool_calls"]] == [r["tool_call_id"] for r in results]
    assert json.loads(asked["tool_calls"][1]["function"]["arguments"]) == {"arguments": "{broken"}
    sent = [requests[0][key] for key in ("temperature", "top_p", "top_k", "max_tokens", "key")]
    assert sent == [0.6, 0.95, 20, 4096, "Bearer none"]
    assert requests[0]["seed"] != requests[1]["seed"]


def test_calls_that_the_server_leaves_in_the_text_are_read(serve):
    call = '<tool_call>\n{"name": "get_policy", "arguments": {"topic": "returns"}}\n</tool_call>'
    (played,), _ = serve(completion(f"Looking.\n{call}<tool_call>{{broken</tool_call>"))
    assert [step.call.arguments for step in played.steps()] == [{"topic": "returns"}]
    assert (played.messages[2].content, played.rollout.malformed_calls) == ("Looking.", 1)


@pytest.mark.parametrize("text", ["<think>{}</think>No.", "{}\n</think>\n\nNo.", "<think>{}"])
def test_a_call_that_is_only_thought_of_is_not_run(serve, text):
    call = '<tool_call>{"name": "get_policy", "arguments": {}}</tool_call>'
    (played,), _ = serve(completion(text.format(call)))
    assert (played.steps(), played.messages[2].reasoning) == ([], call)


def test_no_limit_on_top_k_is_said_unless_the_server_refuses_it(serve):
    _, requests = serve((422, {"detail": "Unexpected fields: {'top_k'}"}), top_k=0)
    assert [request.get("top_k") for request in requests[:3]] == [-1, None, None]


def test_each_servers_own_sampling_is_turned_off(serve):
    refused = ["top_k", "min_p", "samplers", "repetition_penalty"]
    refusal = 422, {"detail": f"Unexpected fields in the request: {set(refused)}"}
    _, (first, *later) = serve(refusal)
    assert [first[name] for name in refused] == [20, 0, ["temperature", "top_k", "top_p"], 1]
    assert not any(name in request for name in refused for request in later)
    config = json.loads(later[-1]["generation_config"])
    assert (config["do_sample"], config["top_k"]) == (True, 20)


def test_a_field_stays_if_dropping_it_did_not_help(serve):
    echo = 400, {"error": "Bad messages in {'min_p': 0}"}
    with pytest.raises(EdgeprobeError, match="Every task failed"):
        serve(echo, echo)
    _, requests = serve()
    assert ["min_p" in request for request in requests[:3]] == [True, False, True]


def test_a_turn_that_is_cut_off_is_counted_and_the_task_goes_on(serve, caplog):
    (played,), _ = serve(completion('<tool_call>{"name": "get_', "length"))
    assert (played.rollout.cut_turns, played.rollout.outcome) == (1, "finished")
    assert "cut off at the token limit: 1" in caplog.text


def test_a_prompt_that_fits_gets_the_room_that_is_left(serve):
    said = "'max_tokens' is too large: 4096. This model's maximum context length is 4096 tokens"
    (played,), requests = serve((400, {"message": said}), completion("Short."))
    assert [request.get("max_tokens") for request in requests[:3]] == [4096, None, 4096]
    assert played.messages[2].content == "Short."


def test_passing_faults_are_retried(serve):
    (played,), requests = serve((500, {}), (429, {}), HANG, completion("At last."), timeout=2)
    assert played.messages[2].content == "At last."
    assert requests[0] == requests[3]


def test_a_full_context_is_an_outcome(serve):
    (played,), _ = serve((400, {"error": {"message": "This model's maximum context length is 8"}}))
    assert played.rollout.outcome == "context limit"


def test_a_top_k_that_cannot_be_applied_is_not_dropped(serve):
    with pytest.raises(EdgeprobeError, match=r"400.*Unknown parameter.*--top-k 0"):
        serve(*[(400, {"error": "Unknown parameter: 'top_k'"})] * 2)


@pytest.mark.parametrize(
    "fault", [(500, {}), (401, {}), (200, {"choices": []}), (200, "text"), HANG]
)
def test_a_lasting_fault_loses_no_finished_task(serve, fault):
    (first,), _ = serve()
    with pytest.raises(EdgeprobeError, match="Finished tasks are saved"):
        serve(fault, fault, limit=2, retries=0, timeout=0.5 if fault == HANG else 60)
    trajectories, _ = serve(limit=2)
    assert [trajectories[0], trajectories[1].task_id] == [first, "shop-1"]
