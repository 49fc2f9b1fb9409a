"""An output that only echoes a value is no source unless `value` is asked for."""

from support import chain, noise, write_run

from edgeprobe import open_run
from edgeprobe.graphs.oracles import find_edges
from edgeprobe.settings import Settings
from edgeprobe.store.manifest import write_settings

ECHOED = chain(
    ("find", {}, "W1234"), ("get", {"id": "W1234"}, "W1234: open"), ("pay", {"id": "W1234"}, "ok")
)


def test_an_echo_is_no_edge():
    assert [(edge.source, edge.target) for edge in find_edges(ECHOED)] == [(0, 1), (0, 2)]


def test_a_stored_run_keeps_its_own_oracle(tmp_path):
    write_run(tmp_path, [ECHOED], noise(3))
    assert open_run(tmp_path).pairs().direct.tolist() == [True, True, False]
    write_settings(tmp_path, Settings(oracle="value"))
    assert open_run(tmp_path).pairs().direct.tolist() == [True, True, True]
