"""How far do the definitions of an edge agree on these logs?"""

from edgeprobe.experiments.study import Study
from edgeprobe.graphs.agreement import agreement, edge_keys
from edgeprobe.graphs.oracles import ORACLES, STRING_ORACLES
from edgeprobe.results.questions import OracleAgreement, OraclesResult


def run(study: Study) -> OraclesResult:
    is_provided = all(t.edges is not None for t in study.run.trajectories if len(t.steps()) > 1)

    def edges(oracle: str) -> set[tuple[int, int, int]]:
        return edge_keys(study.run.edges(study.settings.changed(oracle=oracle)))

    own = study.settings.oracle
    by_oracle = {name: edges(name) for name in (own, *(ORACLES if is_provided else STRING_ORACLES))}
    return OraclesResult(
        agreement=[
            OracleAgreement(**agreement(name, keys, own, by_oracle[own]), edges=len(keys))
            for name, keys in by_oracle.items()
        ]
    )
