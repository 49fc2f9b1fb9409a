"""The `merge` command's work: one run folder from the parts that `--shard` wrote."""

import re
import shutil
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path

from edgeprobe.errors import EdgeprobeError
from edgeprobe.store.folder import RunFolder
from edgeprobe.store.layout import (
    LAYOUTS,
    MANIFEST,
    PARTS,
    RANDOM_INIT,
    SETTINGS,
    TOKENS,
    TRAJECTORIES,
)
from edgeprobe.store.manifest import (
    Manifest,
    Part,
    read_manifest,
    read_settings,
    write_manifest,
    write_settings,
)
from edgeprobe.store.replacing import check_run_folder, clear_run, is_grown
from edgeprobe.store.writer import copy_inputs, writing
from edgeprobe.utils.files import copy_atomically, is_intact
from edgeprobe.utils.output import check_replacing, output

_NAME = re.compile(r"(\d+)-of-(\d+)")


def merge_parts(folder: Path, force: bool = False) -> RunFolder:
    """Join the parts and delete them. Nothing changes unless all are whole and agree."""
    parts_folder, leftovers = folder / PARTS, folder / ".merged"
    if not parts_folder.is_dir():
        if not ((folder / MANIFEST).exists() and RunFolder(folder).finished):
            raise EdgeprobeError(
                f"{folder} holds no parts. Give the --out folder of `edgeprobe capture --shard`."
            )
        shutil.rmtree(leftovers, ignore_errors=True)
        return RunFolder(folder)
    logs = list(parts_folder.glob(f"*/{TRAJECTORIES}"))
    with output(folder, logs, force=force), writing(folder):
        with ExitStack() as locks:
            parts = _all_parts(parts_folder)
            for part in parts:
                locks.enter_context(writing(part))
            merged, settings = {folder: _checked(parts)}, read_settings(parts[0])
            control = RANDOM_INIT.format(seed=settings.seed)
            for part in parts:
                if not (part / SETTINGS).exists():
                    raise EdgeprobeError(f"{part} is unfinished. Start its capture again.")
                if read_settings(part) != settings:
                    raise _disagreement(parts[0], part, "set of options")
            if any((part / control).exists() for part in parts):
                merged[folder / control] = _checked([part / control for part in parts])
            _make_room(folder, merged[folder][0])
            for target, runs in merged.items():
                _join(runs, target)
            write_settings(folder, settings)
        # In one step, so that a stop cannot leave some of the parts behind as if they were all.
        shutil.rmtree(leftovers, ignore_errors=True)
        parts_folder.rename(leftovers)
        shutil.rmtree(leftovers, ignore_errors=True)
    return RunFolder(folder)


def _make_room(folder: Path, part: RunFolder) -> None:
    """Clear the folder of whatever the merged run may replace, or refuse it."""
    if not check_run_folder(folder):
        clear_run(folder)
    elif what := _difference(read_manifest(folder), part.manifest):
        has_grown = is_grown(folder, part.manifest.inputs, part.trajectories)
        if not (has_grown and what.startswith("input")):
            fault = f"has a different {what} than {part.folder}"
            check_replacing(folder, fault, "Capture the parts with the command that made it")
        clear_run(folder)


def _all_parts(parts_folder: Path) -> list[Path]:
    names = {path.name: _NAME.fullmatch(path.name) for path in parts_folder.glob("[!.]*")}
    counts = sorted({int(match[2]) for match in names.values() if match})
    if len(counts) != 1 or not all(names.values()):
        raise EdgeprobeError(
            f"{parts_folder} must hold the parts of one split and nothing else, but holds "
            f"{', '.join(sorted(names)) or 'nothing'}. Move the others away."
        )
    parts = [Part(number=k + 1, of=counts[0]) for k in range(counts[0])]
    if missing := [
        str(part) for part in parts if part.folder(parts_folder.parent).name not in names
    ]:
        raise EdgeprobeError(
            f"{parts_folder} lacks {len(missing)} of its {len(parts)} parts. "
            f"Capture them with --shard {', '.join(missing)}."
        )
    return [part.folder(parts_folder.parent) for part in parts]


def _checked(folders: Sequence[Path]) -> list[RunFolder]:
    runs: list[RunFolder] = []
    for number, folder in enumerate(folders, 1):
        remedy = f"Start its capture again, with --shard {number}/{len(folders)}."
        manifest = read_manifest(folder) if (folder / MANIFEST).exists() else None
        if not (manifest and manifest.part):
            raise EdgeprobeError(f"{folder} holds no part yet. {remedy}")
        runs.append(run := RunFolder(folder, manifest))
        if what := _difference(runs[0].manifest, manifest):
            raise _disagreement(folders[0], folder, what)
        if len(run.call_numbers) != manifest.part.calls:
            stored = f"{len(run.call_numbers)} of {manifest.part.calls} calls"
            raise EdgeprobeError(f"{folder} is unfinished ({stored}). {remedy}")
        checksums = {TOKENS: manifest.tokens_sha256}
        checksums |= {LAYOUTS: manifest.layouts_sha256} if manifest.layouts_sha256 else {}
        for name, checksum in (checksums | {s.file: s.sha256 for s in manifest.shards}).items():
            if not is_intact(folder / name, checksum):
                raise EdgeprobeError(f"{folder / name} is missing or damaged. {remedy}")
    first = runs[0].manifest
    calls = [call for run in runs for call in run.call_numbers.tolist()]
    if sorted([*calls, *first.left_out]) != list(range(first.calls)):
        raise EdgeprobeError(
            f"The parts beside {folders[0]} do not hold each call once. Capture them all with one "
            "version of edgeprobe, and do not rename their folders."
        )
    if len({run.manifest.heads for run in runs if run.manifest.shards}) > 1:
        raise _disagreement(folders[0], folders[0].parent, "number of attention heads")
    return runs


def _difference(a: Manifest, b: Manifest) -> str | None:
    facts: dict[str, Callable[[Manifest], object]] = {
        "model": lambda m: m.model.revision,
        "dtype": lambda m: m.model.dtype,
        "input (other logs, tool schemas or limit)": lambda m: m.trajectories_sha256,
        "chat template": lambda m: (m.template.sha256, m.template.arguments),
        "tokenizer or rendering": lambda m: m.tokens_sha256,
        "choice of --skip relational": lambda m: m.layouts_sha256,
        "set of sites": lambda m: m.has_edge_sites,
    }
    return next((what for what, fact in facts.items() if fact(a) != fact(b)), None)


def _disagreement(first: Path, other: Path, what: str) -> EdgeprobeError:
    return EdgeprobeError(
        f"{other} has a different {what} than {first}. Nothing is merged. Delete the wrong one, "
        "and capture it with the same command as the others."
    )


def _join(runs: Sequence[RunFolder], target: Path) -> None:
    manifest = runs[0].manifest.model_copy(update={"part": None, "shards": ()})
    # The manifest goes first: it is what marks the folder as ours.
    write_manifest(target, manifest)
    copy_inputs(runs[0].folder, target)
    for run in runs:
        for shard in run.manifest.shards:
            copy_atomically(run.folder / shard.file, target / shard.file)
    whole = {
        "shards": tuple(shard for run in runs for shard in run.manifest.shards),
        "heads": max(run.manifest.heads for run in runs),
    }
    write_manifest(target, manifest.model_copy(update=whole))
