"""`--shard` and `merge`."""

import shutil

import pytest
from support import QUICK
from support_capture import assert_same_vectors, captured

from edgeprobe import analyze, open_run
from edgeprobe.agents.shop import shop_corpus
from edgeprobe.capturing import untrained
from edgeprobe.capturing.packing import unpack
from edgeprobe.capturing.shares import divide
from edgeprobe.capturing.tree import plan_branches
from edgeprobe.cli.commands import app
from edgeprobe.logs.trajectory import to_json_lines
from edgeprobe.store.manifest import read_manifest, write_manifest
from edgeprobe.store.writer import writing

SHOP = shop_corpus(8)


@pytest.fixture(scope="module")
def whole(tiny_qwen, tmp_path_factory):
    return captured(tiny_qwen, tmp_path_factory.mktemp("whole"), SHOP, "bfloat16")


@pytest.fixture(scope="module")
def command(tiny_qwen, tmp_path_factory):
    log = tmp_path_factory.mktemp("log") / "log.jsonl"
    log.write_bytes(to_json_lines(SHOP))
    return [
        "capture",
        str(log),
        "--model",
        str(tiny_qwen),
        "--device",
        "cpu",
        "--dtype",
        "bfloat16",
    ]


@pytest.fixture(scope="module")
def two_parts(command, tmp_path_factory):
    out = tmp_path_factory.mktemp("parts")
    for shard in ("2/2", "1/2"):
        app([*command, "--out", str(out), "--shard", shard], standalone_mode=False)
    return out


@pytest.fixture
def folder(two_parts, tmp_path):
    return shutil.copytree(two_parts, tmp_path / "run")


def test_two_parts_equal_one_process_and_so_do_their_controls(folder, whole, cli, monkeypatch):
    sizes = [len(open_run(part).call_numbers) for part in (folder / "parts").iterdir()]
    assert sum(sizes) == len(whole.call_numbers) < 3 * min(sizes)
    assert "`edgeprobe merge`" in cli("analyze", folder)[2]
    assert "only part 1/2" in cli("analyze", folder / "parts" / "1-of-2")[2]
    assert cli("merge", folder)[0] == cli("merge", folder)[0] == 0
    assert not (folder / "parts").exists()
    assert_same_vectors(open_run(folder), whole)
    control = untrained.capture_untrained(whole._stored, 0, "cpu")
    assert_same_vectors(open_run(folder / "random-init-0"), open_run(control.folder))

    monkeypatch.delattr(untrained.RandomWeights, "load")
    assert "auroc" in analyze(folder, only="random_init", **QUICK)["random_init"]


def test_parts_keep_trajectories_whole_and_repeat_only_the_common_prefix(whole):
    calls = unpack(whole._stored)

    def tokens(share):
        branches, _ = plan_branches([span for call in share for span in calls[call].values()])
        return sum(len(branch.tokens) - branch.shared for branch in branches)

    shares = divide(calls, SHOP, 3)
    assert sorted(call for share in shares for call in share) == list(calls)
    prompt = max(
        len(s["decision"].tokens) for s in calls.values() if not len(s["call-mean"].layout.outputs)
    )
    assert sum(map(tokens, shares)) <= tokens(calls) + 2 * prompt


def test_more_parts_than_trajectories_merge_too(command, cli, tmp_path):
    for shard in ("1/3", "2/3", "3/3"):
        assert cli("run", *command[1:], "--limit", 1, "--out", tmp_path, "--shard", shard)[0] == 0
    assert cli("merge", tmp_path)[0] == 0
    assert len(open_run(tmp_path).residuals()) == len(SHOP[0].steps())


def forget_shards(part):
    write_manifest(part, read_manifest(part).model_copy(update={"shards": ()}))


FAULTS = {
    "Capture them with --shard 2/2": shutil.rmtree,
    "is unfinished (0 of": forget_shards,
    "random-init-0 is unfinished": lambda part: forget_shards(part / "random-init-0"),
    "2-of-2 is unfinished. Start": lambda part: (part / "settings.json").unlink(),
    "safetensors is missing or damaged": lambda part: next(part.glob("shards/*")).write_text("cut"),
    "the parts of one split": lambda part: (part.parent / "1-of-3").mkdir(),
    "hold each call once": lambda part: shutil.copytree(
        part, part.parent / "1-of-2", dirs_exist_ok=True
    ),
}


@pytest.mark.parametrize("message", FAULTS)
def test_a_merge_names_what_is_wrong_and_changes_nothing(folder, cli, message):
    FAULTS[message](folder / "parts" / "2-of-2")
    status, _, error = cli("merge", folder)
    assert (status, message in error) == (1, True), error
    assert [path.name for path in folder.glob("[!.]*")] == ["parts"]


@pytest.mark.parametrize(
    ("flags", "what"),
    [
        (["--dtype", "float32"], "dtype"),
        (["--limit", 7], "input"),
        (["--seed", 1], "set of options"),
    ],
)
def test_parts_that_disagree_are_refused(folder, command, cli, flags, what):
    shutil.rmtree(folder / "parts" / "2-of-2")
    assert cli(*command, *flags, "--out", folder, "--shard", "2/2")[0] == 0
    assert f"has a different {what}" in cli("merge", folder)[2]


def test_a_part_that_is_being_written_is_not_merged(folder, cli):
    with writing(folder / "parts" / "1-of-2"):
        assert "Another edgeprobe is writing" in cli("merge", folder)[2]


@pytest.mark.parametrize("shard", ["0/2", "3/2", "1", "a/b"])
def test_a_bad_shard_is_refused(command, cli, tmp_path, shard):
    assert "K from 1 to N" in cli(*command, "--out", tmp_path / "run", "--shard", shard)[2]
    assert not (tmp_path / "run").exists()
