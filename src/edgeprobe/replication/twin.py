"""A second run folder for one capture, since a folder holds the results of one analysis."""

import os
from pathlib import Path

from edgeprobe import pipeline
from edgeprobe.settings import Settings
from edgeprobe.store import layout
from edgeprobe.store.manifest import read_manifest, write_settings
from edgeprobe.store.replacing import check_run_folder, clear_run
from edgeprobe.store.writer import writing
from edgeprobe.utils.files import copy_atomically
from edgeprobe.utils.output import make_folder


def capture_mark(folder: Path) -> str:
    """Return a text that two run folders share if they hold the same model on the same tokens."""
    made = read_manifest(folder)
    return (
        f"{made.model.revision} {made.model.dtype} {made.trajectories_sha256} {made.tokens_sha256}"
    )


def make_twin(source: Path, twin: Path, settings: Settings, force: bool) -> None:
    """Give `twin` the captures of `source`, trained and random. They take no more disk."""
    with pipeline.using_runs([source], twin, force):
        is_run = check_run_folder(twin)
        with writing(twin):
            if is_run and capture_mark(twin) != capture_mark(source):
                clear_run(twin)
            random = source.glob(f"{layout.RANDOM_INIT.format(seed='*')}/{layout.MANIFEST}")
            for folder in (source, *(manifest.parent for manifest in random)):
                # The manifest goes first: it is what marks the folder as ours.
                shards = [shard.file for shard in read_manifest(folder).shards]
                for path in map(folder.joinpath, (layout.MANIFEST, *layout.INPUTS, *shards)):
                    if path.exists():
                        _link(path, twin / path.relative_to(source))
            write_settings(twin, settings)


def _link(source: Path, target: Path) -> None:
    """Run folders replace files and never change them, so a hard link is as safe as a copy."""
    make_folder(target.parent)
    target.unlink(missing_ok=True)
    try:
        os.link(source, target)
    except OSError:  # Some file systems, such as exFAT, have no hard links.
        copy_atomically(source, target)
