import gc
import os
import sys

import pytest

os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"


def pytest_collection_modifyitems(items):
    """Start with the slowest file and end with quick ones, so that the workers end together."""
    items.sort(
        key=lambda item: (
            item.path.name != "test_kills.py",
            item.path.parent.name in ("graphs", "logs"),
        )
    )


def pytest_collection_finish():
    # Imports have left a million objects, and each full collection would look through them all.
    gc.freeze()


@pytest.fixture(autouse=True, scope="session")
def quick_request_probes(tmp_path_factory):
    """A tiny model's probes mean nothing, so they get few lines, and no place in the cache."""
    from edgeprobe import explaining
    from edgeprobe.attribution import line_probes

    whole, cache = line_probes.training_set, tmp_path_factory.mktemp("cache")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(line_probes, "training_set", lambda task: [p[::40] for p in whole(task)])
        for module in (line_probes, explaining):
            patch.setattr(module, "user_cache_path", lambda name: cache)
        patch.setenv("XDG_STATE_HOME", str(cache))
        yield cache


@pytest.fixture(scope="session")
def tiny_qwen(tmp_path_factory):
    from support import tiny_model

    return tiny_model(tmp_path_factory.mktemp("qwen3"))


@pytest.fixture
def cli(monkeypatch, capsys):
    """Runs the command line in this process. Gives the exit status, stdout and stderr."""
    from edgeprobe.cli import main

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["edgeprobe", *map(str, arguments)])
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            main()
        out, err = capsys.readouterr()
        code = stop.value.code
        return (1, out, f"{err}{code}\n") if isinstance(code, str) else (code or 0, out, err)

    return run
