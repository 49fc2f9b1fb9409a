"""Schemas that `fetch` reads from source. The sources here are written in the benchmarks' style."""

import json
from dataclasses import replace
from typing import Literal

import pytest
from pydantic import BaseModel, Field, create_model
from support import real_data, save

from edgeprobe import EdgeprobeError
from edgeprobe.logs import downloads
from edgeprobe.logs.corpus import read_logs
from edgeprobe.logs.source_schemas import tau2_schemas
from edgeprobe.utils.files import sha256

LEND = {"type": "function", "function": {"name": "lend", "description": "Lend a book."}}
MODELS = """
Cover = Literal["hard", "soft"]
class Reader(BaseModel):
    card_id: str = Field(description="On the card")
"""
TOOLS = '''
class Tools:
    def helper(self, x: Unknown): ...

    @is_tool(ToolType.WRITE)
    def lend(self, cover: Cover, to: List[Reader | dict], for_days: int = 14) -> Loan:
        """Lend a book.
        It must be in.

        Args:
            cover: Hard,
                or soft.
            for_days: How long.

        Returns:
            Loan: The loan.
        """
'''


def saved_hash(schemas):
    return sha256(f"{json.dumps(schemas, indent=1)}\n".encode())


def test_signatures_give_the_schema_that_pydantic_gives():
    class Reader(BaseModel):
        card_id: str = Field(description="On the card")

    parameters = create_model(
        "parameters",
        cover=(Literal["hard", "soft"], Field(description="Hard,\nor soft.")),
        to=(list[Reader | dict], ...),
        for_days=(int, Field(14, description="How long.")),
    )
    (tool,) = tau2_schemas("library", lambda path: TOOLS if "tools" in path else MODELS)
    assert json.dumps(tool["function"]["parameters"]) == json.dumps(parameters.model_json_schema())
    assert tool["function"]["description"] == "Lend a book.\n\nIt must be in."


@pytest.mark.parametrize("domain", ["retail", "airline"])
def test_the_pins_are_those_of_tau_benchs_own_schemas(domain):
    own = json.loads(real_data(f"tau-bench/{domain}_tools.json").read_bytes())
    assert downloads.DOWNLOADS[f"gpt-4o-{domain}"].schemas.pinned == saved_hash(own)


def test_fetched_schemas_are_checked_and_reach_the_trajectories(tmp_path, monkeypatch):
    mirror, out = tmp_path / "mirror", tmp_path / "out"
    (tools := mirror / "tau_bench/envs/retail/tools").mkdir(parents=True)
    (tools / "__init__.py").write_text("from .lend import Lend\n")
    policies = ([{"role": "system", "content": f"# {d} Agent Policy"}] for d in ("Retail", "Other"))
    log = save(mirror / "log.json", [{"task_id": 0, "traj": traj} for traj in policies])
    source = downloads.DOWNLOADS["gpt-4o-retail"].schemas
    source = replace(source, base_url=mirror.as_uri(), pinned=saved_hash([LEND]))
    download = downloads.Download(mirror.as_uri(), "", {log.name: sha256(log.read_bytes())}, source)
    monkeypatch.setitem(downloads.DOWNLOADS, "mine", download)
    for wrong in ("<html>", "def get_info():\n return {'name': exit()}", ""):
        (tools / "lend.py").write_text(wrong)
        with pytest.raises(EdgeprobeError, match=r"tau-bench-retail\.json .* not the pinned file"):
            downloads.fetch(["mine"], out)
    (tools / "lend.py").write_text(f"exit()\ndef get_info():\n return {LEND}")
    (fetched,) = downloads.fetch(["mine"], out)
    for given in (fetched, out):
        corpus = read_logs(given)
        assert [t.tools for t in corpus.trajectories] == [(LEND,), ()]
        assert [file.role for file in corpus.files] == ["log", "beside"]
    assert read_logs(out, tools=[{"name": "f"}]).trajectories[0].tools[0]["function"]["name"] == "f"
