"""τ²-bench results: one file, or results.json beside a folder of simulations."""

from typing import Any

from edgeprobe.errors import UnsupportedRecord
from edgeprobe.logs.formats.apis.openai_chat import add_message
from edgeprobe.logs.protocol import Fit, LogFile, Placed, as_meta, has_keys, layout_if
from edgeprobe.logs.source_schemas import fetched_schemas
from edgeprobe.logs.tools import tool_schemas
from edgeprobe.logs.transcript import Transcript

LOOKS_FOR = 'the assistant\'s "tool_calls" in each simulation'


def fit(record: Any) -> Fit:
    is_simulation = has_keys(record, "task_id", "termination_reason", "reward_info")
    return layout_if(is_simulation or _is_results(record))


def _is_results(record: Any) -> bool:
    return has_keys(record, "info", "simulations") or (
        has_keys(record, "info", "tasks") and has_keys(record["info"], "environment_info")
    )


def split(records: Placed, file: LogFile) -> Placed:
    simulations: Placed = []
    for place, record in records:
        if not _is_results(record):
            (results,) = file.values_of(file.path.parent.parent / "results.json") or [{}]
            simulations.append((place, (record, results if _is_results(results) else {})))
        elif record.get("simulations"):
            numbered = enumerate(record["simulations"], 1)
            simulations += [(f"simulation {n}", (one, record)) for n, one in numbered]
        else:
            _include_folder(record, file)
    return simulations


def _include_folder(results: dict[str, Any], file: LogFile) -> None:
    files = sorted((file.path.parent / "simulations").glob("*.json"))
    listed = {entry["id"] for entry in results.get("simulation_index") or []}
    missing = listed - {path.stem for path in files}
    file.notes["simulations that results.json lists and the folder lacks"] += len(missing)
    file.included.extend(files)


def read(record: tuple[Any, Any], file: LogFile) -> dict[str, Any]:
    simulation, results = record
    if simulation.get("messages") is None and simulation.get("ticks"):
        raise UnsupportedRecord("this is a voice simulation, which has no turns. Give a text run")
    info = results.get("info") or {}
    environment = info.get("environment_info") or {}
    is_solo = "solo" in (info.get("agent_info") or {}).get("implementation", "")
    transcript = Transcript(file.notes)
    if messages := simulation["messages"] or []:
        policy = simulation.get("policy") or environment.get("policy")
        if policy:
            transcript.say("system", policy)
        file.notes["simulations whose policy was not found"] += not policy
        if is_solo:
            tickets = (t["ticket"] for t in results["tasks"] if t["id"] == simulation["task_id"])
            transcript.say("user", next(tickets, ""))
    signatures = (environment.get("tool_defs") or {}).values()
    tools = tool_schemas(
        [
            {"name": t["name"], "description": t["doc"], "parameters": t["params"]}
            for t in signatures
        ]
    )
    if not (tools or is_solo):
        tools = fetched_schemas(file, "tau2-bench", str(environment.get("domain_name") or ""))
    return {
        "id": f"{simulation['task_id']}:{simulation.get('trial') or 0}",
        "task_id": simulation["task_id"],
        "reward": (simulation.get("reward_info") or {}).get("reward"),
        "messages": transcript.add_all(messages, _add_message).messages(),
        "tools": tools,
        "meta": as_meta(trial=simulation.get("trial"), domain=environment.get("domain_name")),
    }


def _add_message(transcript: Transcript, message: dict[str, Any]) -> None:
    if message["role"] == "tool":
        for result in message.get("tool_messages") or [message]:
            if result.get("requestor") != "user":
                transcript.answer(result.get("content"), result["id"])
    elif message["role"] == "user" and message.get("tool_calls"):
        note = "calls that the user made (left out, as the agent never saw them)"
        transcript.notes[note] += len(message["tool_calls"])
    else:
        add_message(transcript, message)
