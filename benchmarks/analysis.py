"""The analysis's time and memory on a synthetic run, which needs no language model.

    python benchmarks/analysis.py --out DIR [-- FLAGS OF ANALYZE]

By default the run has the size of the paper's on ToolHop with Qwen3-32B. It is written once, with
other vectors for the random-init control, and kept in DIR, where it takes 64 GB. The analysis is
the command itself, in a process of its own, with the default settings and every experiment.
"""

import argparse
import json
from pathlib import Path

import numpy as np
import safetensors.numpy
from growth import measured
from scipy.fft import dct

from edgeprobe.logs.trajectory import Call, Message, Trajectory, to_json_lines
from edgeprobe.store import layout
from edgeprobe.store.manifest import Manifest
from edgeprobe.store.writer import add_shard
from edgeprobe.utils.files import sha256

# These give the paper's 10 pairs and 3 edges a task.
CALLS, SHARES = (3, 4, 5, 6, 7, 8), (0.24, 0.31, 0.21, 0.05, 0.15, 0.04)
FROM_LAST, FROM_ANY = 0.45, 0.45
# As in ToolHop, a few tools are common, most are rare, and few take an id.
TOOLS, ID_SHARE = 3000, 0.02
SHARD_CALLS = 50


def trajectory(task, rng):
    messages, answers = [Message(role="user", content=f"Answer question {task}.")], []
    for place in range(rng.choice(CALLS, p=SHARES)):
        sources = {place - 1} if place and rng.random() < FROM_LAST else set()
        sources |= {rng.integers(place)} if place and rng.random() < FROM_ANY else set()
        arguments = dict(answers[source] for source in sorted(sources)) or {"query": "anything"}
        call = Call(name=f"tool_{int(TOOLS ** rng.random())}", arguments=arguments)
        key = f"key_{place}_id" if rng.random() < ID_SHARE else f"key_{place}"
        answers.append((key, rng.bytes(6).hex()))
        messages.append(Message(role="assistant", calls=[call]))
        messages.append(Message(role="tool", content=json.dumps(dict(answers[-1:])), answers=place))
    return Trajectory(id=str(task), task_id=str(task), messages=messages, reward=rng.integers(2))


def vectors(places, width, rng):
    """The k-th principal component has variance 1/k, and a few tell roughly each row's place.

    White noise would flatter the solver, since a model's vectors are far worse conditioned.
    """
    components = rng.standard_normal((len(places), width), np.float32)
    components[:, 5:100:5] += np.array(places)[:, None]
    return dct(components / np.arange(1, width + 1, dtype=np.float32) ** 0.5, norm="ortho")


def at_every_layer(places, blocks, width, rng):
    """Return (rows, L+1, d), in which each layer is a little turned from the last."""
    angles = np.linspace(0, np.pi / 2, blocks + 1, dtype=np.float32)
    ends = np.stack([vectors(places, width, rng) for _ in range(2)], axis=1)
    return np.column_stack([np.cos(angles), np.sin(angles)]) @ ends


def call_tensors(place, values, blocks, width, heads, rng):
    rows = dict.fromkeys((*layout.SITES, layout.OUTPUT_SITE), 1) | {layout.ARGUMENT_SITE: values}
    tensors = {site: at_every_layer([place] * n, blocks, width, rng) for site, n in rows.items()}
    tensors |= {span: vectors([place], width, rng) for span in layout.POOLED_SPANS}
    attention = vectors(range(place, 0, -1), blocks * heads * 3, rng)
    return tensors | {layout.ATTENTION: attention.reshape(place, blocks * heads, 3)}


def write_run(folder, tasks, blocks, width, heads):
    rng = np.random.default_rng(0)
    trajectories = [trajectory(task, rng) for task in range(tasks)]
    data = to_json_lines(trajectories)
    calls = [
        (k, len(step.call.arguments)) for t in trajectories for k, step in enumerate(t.steps())
    ]
    # Only the number of each call's values and earlier outputs is read, and not where they stand.
    counts = np.flip(calls, axis=1).ravel()
    layouts = safetensors.numpy.save({"ranges": np.ones((counts.sum(), 2), int), "counts": counts})
    model = {"name": "synthetic", "revision": "", "dtype": "float32", "context_length": None}
    manifest = Manifest(
        model=model | {"blocks": blocks, "width": width},
        template={"sha256": "", "call_format": "native", "adaptations": []},
        **{"software": {}, "inputs": [], "left_out": [], "notes": {}, "tokens_sha256": ""},
        trajectories_sha256=sha256(data),
        layouts_sha256=sha256(layouts),
        has_edge_sites=True,
        calls=len(calls),
        heads=[heads] * blocks,
    )
    for place in (folder / layout.RANDOM_INIT.format(seed=0), folder):
        write_shards(place, manifest, calls, rng)
        (place / layout.LAYOUTS).write_bytes(layouts)
        (place / layout.TRAJECTORIES).write_bytes(data)


def write_shards(folder, manifest, calls, rng):
    sizes = manifest.model.blocks, manifest.model.width, manifest.heads[0]
    for first in range(0, len(calls), SHARD_CALLS):
        some = enumerate(calls[first : first + SHARD_CALLS], first)
        shard = {number: call_tensors(*call, *sizes, rng) for number, call in some}
        manifest = add_shard(folder, manifest, shard)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    sizes = {"tasks": 1000, "blocks": 64, "width": 5120, "heads": 64}
    for name, default in sizes.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("flags", nargs="*")
    options = parser.parse_args()
    sizes = {name: getattr(options, name) for name in sizes}
    folder = options.out / "-".join(map(str, sizes.values()))
    if not (folder / layout.TRAJECTORIES).exists():
        write_run(folder, **sizes)
    # Or the profile would show an earlier analysis's experiments too.
    (folder / layout.RESULTS).unlink(missing_ok=True)
    total, memory = measured("analyze", folder, *options.flags)

    about = json.loads((folder / layout.RESULTS).read_text())["about"]
    print(", ".join(f"{count:,} {name}" for name, count in about["counts"].items()))
    # The rest is checking the shards, the first fit of the probe, and the report.
    seconds = about["seconds"] | {"the rest": total - sum(about["seconds"].values())}
    for name in sorted(seconds, key=seconds.get, reverse=True):
        print(f"{name:<16}{seconds[name]:>7.1f} s")
    print(f"{'total':<16}{total:>7.1f} s, or {total / 60:.1f} minutes; peak {memory:.1f} GB")
    for name, notes in about["solver_notes"].items():
        print(name, notes)


if __name__ == "__main__":
    main()
