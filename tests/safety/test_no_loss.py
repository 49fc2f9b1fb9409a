import gzip
import json
import shutil
from pathlib import Path

import pytest
from support import answer, ask, save
from support_secrets import conversation, write_log

import edgeprobe

STORED = Path(__file__).parents[1] / "formats" / "version-2"
MORE = [ask(("d", "shell", {"command": "ls"})), answer("d", "deploy.env")]
FEW = ["--only", "direct", "--permutations", 19, "--resamples", 100]


def contents(folder):
    return {p: p.read_bytes() for p in folder.rglob("*") if p.is_file() and p.name != ".lock"}


def refused(cli, folder, *command):
    """Run a command that must fail and change nothing, and give its message."""
    before = contents(folder)
    status, printed, message = cli(*command)
    assert (status, printed) == (1, "")
    assert contents(folder) == before
    return message


@pytest.fixture
def log(tmp_path):
    return write_log(tmp_path / "logs" / "log.jsonl", conversation())


@pytest.fixture
def other(tmp_path):
    """Another log of the same name, which starts with the same words and the same call."""
    turns = conversation()
    turns[2] = answer("a", "No such file")
    return write_log(tmp_path / "others" / "log.jsonl", turns)


@pytest.fixture
def flags(tiny_qwen):
    """What each command that makes a folder from logs needs besides."""
    model = ["--model", tiny_qwen]
    probe = ["--probe", STORED / "run", "--model", STORED / "model"]
    return {"explain": model, "decode": probe, "run": model + FEW, "capture": model + FEW}


def test_convert_with_the_name_forgotten_keeps_the_log(cli, log, other, tmp_path):
    assert "--force" in refused(cli, tmp_path, "convert", "--out", log, other)
    assert "one of the inputs" in refused(cli, tmp_path, "convert", log, "--out", log, "--force")
    assert cli("convert", "--out", log, other, "--force")[0] == 0
    assert json.loads(log.read_text())["format"] == "edgeprobe-trajectory"


@pytest.mark.parametrize("name", ["out.jsonl", "out.jsonl.gz"])
def test_convert_replaces_only_its_own_file_of_the_same_log(cli, log, other, tmp_path, name):
    out = tmp_path / name
    assert cli("convert", log, "--out", out)[0] == cli("convert", log, "--out", out)[0] == 0
    assert "--force" in refused(cli, tmp_path, "convert", other, "--out", out)
    write_log(log, conversation() + MORE, conversation("W2"))
    assert cli("convert", log, "--out", out)[0] == 0
    data = gzip.decompress(out.read_bytes()) if name.endswith("gz") else out.read_bytes()
    assert len(data.splitlines()) == 2
    # The log has since been replaced, and the converted file is all that is left of it.
    shutil.copy(other, log)
    assert "--force" in refused(cli, tmp_path, "convert", log, "--out", out)


def test_a_session_that_undid_a_turn_is_the_same_log(cli, tmp_path):
    session, out = {"id": "3f2b8c1e-77aa-4c0d-9e55-0a1b2c3d4e5f"}, tmp_path / "out.jsonl"
    for turns in (conversation(), conversation()[:3] + MORE):
        log = save(tmp_path / "log.json", session | {"messages": turns})
        assert cli("convert", log, "--out", out)[0] == 0


@pytest.mark.parametrize("command", ["explain", "decode", "run", "capture"])
def test_a_folder_is_one_logs_however_it_grows(cli, flags, log, other, tmp_path, command):
    given = [*flags[command], "--out", tmp_path / "out"]
    assert cli(command, log, *given)[0] == cli(command, log, *given)[0] == 0
    assert "--force" in refused(cli, tmp_path, command, other, *given)
    before = contents(tmp_path / "out")
    write_log(log, conversation() + MORE)
    assert cli(command, log, *given)[0] == 0
    assert contents(tmp_path / "out") != before
    assert cli(command, other, *given, "--force")[0] == 0
    assert "--force" in refused(cli, tmp_path, command, log, *given)


def test_a_grown_run_keeps_its_earlier_results_and_no_old_vector(cli, flags, log, tmp_path):
    out = tmp_path / "out"
    cli("run", log, *flags["run"], "--out", out)
    earlier = (out / "results.json").read_bytes()
    write_log(log, conversation() + MORE)
    other_dtype = ["run", log, *flags["run"], "--out", out, "--dtype", "float16"]
    assert "different dtype" in refused(cli, tmp_path, *other_dtype)
    cli("run", log, *flags["run"], "--out", out)
    cli("run", log, *flags["run"], "--out", tmp_path / "fresh")
    assert [path.read_bytes() for path in out.glob("results-*.json")] == [earlier]
    grown, fresh = (edgeprobe.open_run(f).residuals() for f in (out, tmp_path / "fresh"))
    assert grown.tolist() == fresh.tolist()


@pytest.mark.parametrize("command", ["explain", "decode", "run"])
def test_the_users_files_in_a_new_folder(cli, flags, log, tmp_path, command):
    names = ["report.html", "results.json", "trajectories.jsonl", "figures/a.svg", "tables/a.csv"]
    names += {"explain": ["explained.json"], "decode": ["decoded.json"]}.get(command, [])
    for number, name in enumerate(names):
        mine = (out := tmp_path / str(number)) / name
        mine.parent.mkdir(parents=True)
        mine.write_text("{}")
        # The folder is refused before the model is sought.
        given = [command, log, *flags[command], "--out", out, "--model", "./nowhere"]
        assert "--force" in refused(cli, tmp_path, *given)
        assert "./nowhere" in refused(cli, tmp_path, *given, "--force")
    (out / "report.html").write_text("mine")
    (out / "tables").mkdir(exist_ok=True)
    (out / "tables" / "a.csv").write_text("mine")
    assert cli(command, log, *flags[command], "--out", out, "--force")[0] == 0
    assert "edgeprobe" in (out / "report.html").read_text("utf-8")
    assert (out / "tables" / "a.csv").read_text() == "mine"


@pytest.mark.parametrize("name", ["report.html", "results.json", "graphs.json", "probe.json"])
def test_the_users_files_in_a_run_folder(cli, flags, log, tmp_path, name):
    out = tmp_path / "out"
    cli("capture", log, *flags["run"], "--out", out)
    (out / name).write_text('{"mine": 1}')
    again = ["run", log, *flags["run"], "--out"]
    for command in (["analyze"], ["perturb"], ["patch"], again):
        assert f"{name} was not written by edgeprobe" in refused(cli, tmp_path, *command, out)
    assert cli("analyze", out, *FEW, "--force")[0] == 0


def test_report_keeps_a_page_or_table_of_the_users(cli, flags, log, tmp_path):
    out = tmp_path / "out"
    cli("run", log, *flags["run"], "--out", out)
    (table := out / "tables" / "record.tex").write_text("edited")
    for _ in range(2):
        assert f"{table} is kept" in cli("report", out)[2]
        assert table.read_text() == "edited"
    (out / "report.html").write_text("mine")
    assert "--force" in refused(cli, tmp_path, "report", out)
    assert cli("report", out, "--force")[0] == 0
    assert "tabular" in table.read_text()


def test_a_log_in_the_out_folder_outlives_force(cli, flags, tmp_path):
    log = write_log(tmp_path / "out" / "trajectories.jsonl", conversation())
    command = ["run", log, *flags["run"], "--out", log.parent, "--force"]
    assert "one of the inputs" in refused(cli, tmp_path, *command)


def test_a_comparison_of_other_runs_is_kept(cli, flags, tmp_path):
    for name in "abc":
        log = write_log(tmp_path / f"{name}.jsonl", conversation(f"W100{name}"))
        cli("run", log, *flags["run"], "--out", tmp_path / name)
    command = ["compare", "--out", tmp_path / "both", tmp_path / "a"]
    assert cli(*command, tmp_path / "b")[0] == cli(*command, tmp_path / "b")[0] == 0
    assert "--force" in refused(cli, tmp_path, *command, tmp_path / "c")
    assert cli(*command, tmp_path / "c", "--force")[0] == 0


def test_merge_keeps_another_run(cli, flags, log, other, tmp_path):
    given = [*flags["capture"], "--out", out := tmp_path / "out"]
    cli("capture", log, *given)
    cli("capture", other, *given, "--shard", "1/1")
    assert "--force" in refused(cli, tmp_path, "merge", out)
    assert cli("merge", out, "--force")[0] == 0
    assert "No such file" in (out / "trajectories.jsonl").read_text()


def test_rollout_keeps_a_converted_file_that_lacks_its_line_break(cli, tiny_qwen, log, tmp_path):
    cli("convert", log, "--out", out := tmp_path / "out.jsonl")
    out.write_bytes(out.read_bytes().rstrip())
    command = ["rollout", "shop", "--out", out, "--limit", 1, "--max-new-tokens", 2]
    assert "no rollout file" in refused(cli, tmp_path, *command, "--model", "./nowhere")
    assert cli(*command, "--model", tiny_qwen, "--force")[0] == 0
    assert json.loads(out.read_text())["rollout"]
    assert "--force" in refused(cli, tmp_path, "convert", log, "--out", out)


def test_fetch_keeps_a_file_of_the_same_name(cli, tmp_path):
    (tmp_path / "gpt-4o-airline.json").write_text("mine")
    mirror = (tmp_path / "mirror").as_uri()
    command = ["fetch", "gpt-4o-airline", "--out", tmp_path, "--source", mirror]
    assert "--force" in refused(cli, tmp_path, *command)
    assert "Cannot download" in refused(cli, tmp_path, *command, "--force")


def test_an_out_that_cannot_be_written_is_refused_before_the_model(cli, flags, log, tmp_path):
    commands = [[name, log, *given] for name, given in flags.items()]
    for command in (*commands, ["demo"], ["rollout", "shop"]):
        message = refused(cli, tmp_path, *command, "--model", "./nowhere", "--out", log / "out")
        assert "Cannot write" in message
    assert "is a folder" in refused(cli, tmp_path, "convert", log, "--out", tmp_path, "--force")


def test_python_takes_force(tiny_qwen, tmp_path):
    edgeprobe.explain(conversation(), model=tiny_qwen, out=tmp_path, call=0)
    with pytest.raises(edgeprobe.EdgeprobeError, match="other logs"):
        edgeprobe.explain(conversation("W2"), model=tiny_qwen, out=tmp_path, call=0)
    edgeprobe.explain(conversation("W2"), model=tiny_qwen, out=tmp_path, call=0, force=True)
    assert "W2" in (tmp_path / "report.html").read_text("utf-8")
