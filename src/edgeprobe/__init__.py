"""Find which earlier messages led an AI agent to each of its tool calls.

The names below are the public interface; the submodules are not. Each is imported on first use,
so that the commands that need no model start without torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from edgeprobe.agents.environment import Environment
    from edgeprobe.api.agents import patch, perturb, rollout
    from edgeprobe.api.logs import convert, decode, graph
    from edgeprobe.api.results import analyze, compare
    from edgeprobe.api.runs import capture, merge, run
    from edgeprobe.attribution.monitor import Monitor
    from edgeprobe.capturing.sites import Site
    from edgeprobe.errors import EdgeprobeError, Untestable
    from edgeprobe.experiments.predictions import Predictions
    from edgeprobe.experiments.study import Experiment, Study
    from edgeprobe.explaining import explain
    from edgeprobe.explanations import Explanations
    from edgeprobe.graphs.history import History, NextCall
    from edgeprobe.graphs.methods import Method, oracle_of
    from edgeprobe.graphs.oracles import Oracle
    from edgeprobe.graphs.places import Link, Place, Text
    from edgeprobe.logs.protocol import LogFile, LogFormat
    from edgeprobe.logs.trajectory import Call, Edge, Evidence, Message, Trajectory
    from edgeprobe.logs.transcript import Transcript
    from edgeprobe.models.tokens import CallTokens, Span
    from edgeprobe.probes.scorer import Scorer
    from edgeprobe.probes.validate import cross_validate
    from edgeprobe.replication.command import replicate
    from edgeprobe.runs import Run, open_run

__all__ = [
    "Call", "CallTokens", "Edge", "EdgeprobeError", "Environment", "Evidence", "Experiment",
    "Explanations", "History", "Link", "LogFile", "LogFormat", "Message", "Method", "Monitor",
    "NextCall", "Oracle", "Place", "Predictions", "Run", "Scorer", "Site", "Span", "Study", "Text",
    "Trajectory", "Transcript", "Untestable", "analyze", "capture", "compare", "convert",
    "cross_validate", "decode", "explain", "graph", "merge", "open_run", "oracle_of", "patch",
    "perturb", "replicate", "rollout", "run",
]  # fmt: skip

# The module of each name. No name may also be a submodule's, as importing that would replace it.
_MODULES = {
    "agents.environment": "Environment",
    "api.agents": "patch perturb rollout",
    "api.logs": "convert decode graph",
    "api.results": "analyze compare",
    "api.runs": "capture merge run",
    "attribution.monitor": "Monitor",
    "capturing.sites": "Site",
    "errors": "EdgeprobeError Untestable",
    "experiments.predictions": "Predictions",
    "experiments.study": "Experiment Study",
    "explaining": "explain",
    "explanations": "Explanations",
    "graphs.history": "History NextCall",
    "graphs.methods": "Method oracle_of",
    "graphs.oracles": "Oracle",
    "graphs.places": "Link Place Text",
    "logs.protocol": "LogFile LogFormat",
    "logs.trajectory": "Call Edge Evidence Message Trajectory",
    "logs.transcript": "Transcript",
    "models.tokens": "CallTokens Span",
    "probes.scorer": "Scorer",
    "probes.validate": "cross_validate",
    "replication.command": "replicate",
    "runs": "Run open_run",
}

# A type checker must not see this, or it would accept any misspelt name.
if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module 'edgeprobe' has no attribute {name!r}")
        module = next(m for m, names in _MODULES.items() if name in names.split())
        return getattr(import_module(f"edgeprobe.{module}"), name)
