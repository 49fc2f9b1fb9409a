import hashlib
import json
import re
import shutil
import subprocess
import sys
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from importlib.metadata import version
from pathlib import Path

import pytest
from support import answer, ask, save

import edgeprobe
from edgeprobe import open_run
from edgeprobe.agents.shop import shop_corpus
from edgeprobe.logs import downloads
from edgeprobe.logs.trajectory import to_json_lines
from edgeprobe.report.sections import provenance
from edgeprobe.results.run import EXPERIMENTS

CHAT = [{"role": "user", "content": "Hi"}, ask(("a", "find", {})), answer("a", "W1234")]
CHAT.append(ask(("b", "get", {"id": "W1234"})))
QUICK = ["--permutations", 19, "--resamples", 100]


@pytest.fixture
def log(tmp_path):
    return save(tmp_path / "log.json", {"id": "x", "messages": CHAT})


def test_graph_and_help_import_no_torch(log):
    for arguments in (["--help"], ["graph", str(log), "--json"]):
        command = [sys.executable, "-X", "importtime", "-m", "edgeprobe", *arguments]
        done = subprocess.run(command, capture_output=True, text=True, check=True)
        imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
        assert "click" in imported
        assert not imported & {"torch", "transformers"}
    found = json.loads(done.stdout)
    assert [found[k] for k in ("trajectories", "calls", "pairs", "direct", "transitive")] == [
        1,
        2,
        1,
        1,
        0,
    ]
    assert (
        found["graphs"][0].items()
        >= {"id": "x", "tools": ["find", "get"], "edges": [[0, 1]]}.items()
    )


def test_graph_prints_evidence_and_agreement(cli, log):
    _, out, err = cli("graph", log, "--against", "typed")
    assert "0 find → 1 get  W1234" in out
    assert "precision 1.000, recall 1.000" in out
    assert "calls with no answer: 1" in err


def test_the_demo_runs_everything(cli, tiny_qwen, tmp_path):
    flags = ["--tasks", 16, "--model", tiny_qwen, "--out", tmp_path, "--mlp-folds", 2, *QUICK]
    status, out, _ = cli("demo", *flags)
    results = json.loads((tmp_path / "results.json").read_text())
    assert status == 0
    assert list(results) == ["about", "finding", "verdicts", *EXPERIMENTS]
    assert len(out.splitlines()) <= 30
    assert results["finding"]["probe"]["sentence"] in " ".join(out.split())
    assert "first among its possible sources" in " ".join(out.split())
    verbose = cli("report", tmp_path, "--verbose")[1]
    assert "Graph swap" in verbose
    assert all(own["sentence"] in verbose for own in results["finding"].values())
    assert results["layers"]["profile"][0]["direct"]["auroc"] == 0.5
    assert f"{results['random_init']['auroc']:.3f}" in (tmp_path / "report.html").read_text("utf-8")


def test_the_stages_one_by_one_and_without_the_model(cli, tiny_qwen, log, tmp_path):
    model, out = shutil.copytree(tiny_qwen, tmp_path / "model"), tmp_path / "run"
    assert cli("capture", log, "--model", model, "--out", out, "--oracle", "typed")[0] == 0
    assert open_run(out).residuals("decision").shape == (2, 4, 32)
    assert not (out / "results.json").exists()
    shutil.rmtree(model)
    status, printed, _ = cli("analyze", out)
    assert status == 0
    assert "The typed oracle" in " ".join(printed.split())
    assert "The run is not testable" in " ".join(printed.split())


def test_a_log_with_one_call_is_a_result(cli, tiny_qwen, tmp_path):
    log = save(tmp_path / "log", CHAT[:3])
    status, out, _ = cli("run", log, "--model", tiny_qwen, "--out", tmp_path / "run")
    assert status == 0
    assert "no trajectory has two captured calls" in " ".join(out.split())


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["missing.json"], "Cannot read missing.json"),
        (["--model", "./nowhere"], "Cannot load the model ./nowhere"),
        (["--out", "log.json/run"], "Cannot write to the folder"),
        (["--tools", "log.json"], "--tools takes"),
        (["--oracle", "guess"], "There is no oracle 'guess'"),
        (["--oracle", "provided"], "provides no"),
        (["--layers", "1,99"], "There is no layer 99"),
        (["--folds", "1"], "folds cannot be '1'"),
        (["--only", "direct,everything"], "no experiment 'everything'"),
        (["--group-by", "customer"], "no field 'customer'"),
        (["--format", "xml"], "no format 'xml'"),
        (["--edges", "log.json"], "trajectory 'x': it is not listed"),
        (["--chat-template", "none.jinja"], "Cannot read the chat template"),
        (["--template-arg", "quiet"], "takes NAME=VALUE"),
        (["--show", "y"], "No trajectory has the id 'y'"),
        (["--device", "tpu"], "no device 'tpu'"),
        (["--dtype", "int4"], "no dtype 'int4'"),
    ],
)
def test_a_mistake_gets_one_message_before_any_work(
    cli, tiny_qwen, log, monkeypatch, flags, message
):
    monkeypatch.chdir(log.parent)
    status, out, err = cli("run", log, "--model", tiny_qwen, "--out", "run", *flags)
    assert (status, out) == (1, "")
    assert message in err.splitlines()[-1]
    assert not (log.parent / "run").exists()


def test_template_arguments_are_recorded_and_never_mixed(cli, tiny_qwen, log, tmp_path):
    command = ["run", log, "--model", tiny_qwen, "--out", tmp_path / "run", "--only", "direct"]
    assert cli(*command, "--template-arg", "enable_thinking=False")[0] == 0
    about = json.loads((tmp_path / "run" / "results.json").read_text())["about"]
    assert about["template"]["arguments"] == {"enable_thinking": False}
    assert "--template-arg enable_thinking=false" in provenance.command(about)
    assert "different set of template arguments" in cli(*command)[2]


def test_python_takes_message_lists(tiny_qwen, tmp_path):
    results = edgeprobe.run([CHAT, CHAT[:2]], model=tiny_qwen, out=tmp_path, only=["direct"])
    counts = results["about"]["counts"]
    assert (counts["trajectories"], counts["calls"], counts["direct"]) == (2, 3, 1)


def test_a_dry_run_foretells_the_run_without_weights(cli, tiny_qwen, tmp_path):
    model, log = shutil.copytree(tiny_qwen, tmp_path / "model"), tmp_path / "log"
    log.write_bytes(to_json_lines(shop_corpus(5)))
    (model / "model.safetensors").unlink()
    status, out, _ = cli("run", log, "--model", model, "--out", tmp_path / "run", "--dry-run")
    assert status == 0
    assert not (tmp_path / "run").exists()

    _, _, err = cli("run", log, "--model", tiny_qwen, "--out", tmp_path / "run", "--only", "direct")
    direct = json.loads((tmp_path / "run" / "results.json").read_text())["direct"]
    assert f"{direct['pairs']} in 5 groups" in out
    assert f"{direct['positives']} positives" in out
    assert f"underpowered ({direct['reason']})" in out
    assert re.search(r"calls: (\S+) tokens", err)[1] == re.search(r"sharing, (\S+) after", out)[1]
    stored = sum(path.stat().st_size for path in (tmp_path / "run").rglob("*.safetensors"))
    assert 1000 * float(re.search(r"Disk +(\S+) kB", out)[1]) == pytest.approx(stored, rel=0.05)


def test_a_dry_run_marks_the_sites(cli, tiny_qwen, log):
    _, out, _ = cli("run", log, "--model", tiny_qwen, "--show", "x")
    assert '⟦call-mean 1│<tool_call>\n{"name": "get"' in out
    assert "</tool_call>⟧⟦call-end 1│<|im_end|>⟧" in out
    assert "assistant⟦decision 0│\n⟧" in out


def test_convert_keeps_the_graph_and_spares_its_input(cli, log, tmp_path):
    out = tmp_path / "ours.jsonl.gz"
    assert cli("convert", log, "--out", out)[0] == 0
    assert cli("graph", out, "--json")[1] == cli("graph", log, "--json")[1]
    assert "is one of the inputs" in cli("convert", log, "--out", log)[2]


@pytest.mark.parametrize("command", ["analyze", "report"])
def test_a_folder_that_is_no_run(cli, tmp_path, command):
    status, _, err = cli(command, tmp_path)
    assert status == 1
    assert str(tmp_path) in err


def test_fetch_checks_and_caches(cli, tmp_path, monkeypatch):
    served = tmp_path / "gpt-4o-airline.json"
    served.write_bytes(b"hello\n")
    server = ThreadingHTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)
    )
    threading.Thread(target=server.serve_forever, daemon=True).start()
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(downloads, "user_cache_path", lambda name: tmp_path / "cache")
    command = ["fetch", "gpt-4o-airline", "--source", f"http://127.0.0.1:{server.server_port}"]
    try:
        assert "not the pinned file" in cli(*command)[2]
        assert not (tmp_path / "cache").exists()
        # What `git hash-object` gives for those bytes.
        pins = downloads.DOWNLOADS["gpt-4o-airline"].files
        monkeypatch.setitem(pins, served.name, "ce013625030ba8dba906f756967f9e9ca394464a")
        cached = tmp_path / "cache" / "tau-bench" / served.name
        assert cli(*command)[:2] == (0, f"{cached}\n")
        plan = downloads.DOWNLOADS["taskbench-multimedia"].files
        (tmp_path / "data_multimedia").mkdir()
        for name in list(plan):
            (tmp_path / name).write_text(name)
            monkeypatch.setitem(plan, name, hashlib.sha256(name.encode()).hexdigest())
        printed = Path(cli("fetch", "taskbench-multimedia", *command[2:])[1].strip())
        assert printed.read_text() == "data_multimedia/data.json"
        assert printed.with_name("tool_desc.json").exists()
        served.unlink()
        assert cli(*command)[0] == 0
        cached.write_bytes(b"damaged")
        assert "Cannot download" in cli(*command)[2]
    finally:
        server.shutdown()
        server.server_close()


def test_the_version_is_printed(cli):
    assert cli("--version")[:2] == (0, f"edgeprobe {version('edgeprobe')}\n")
