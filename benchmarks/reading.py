"""How reading and labelling grow with a log's size, and the oracles on extreme trajectories.

    python benchmarks/reading.py

Times are the least of three, in processor seconds. Memory is Python's peak, from tracemalloc.
"""

import json
import random
import tempfile
import time
import tracemalloc
from functools import partial
from pathlib import Path

from edgeprobe.graphs.oracles import find_edges
from edgeprobe.logs.corpus import read_logs

ORACLES = ("value", "substring", "typed")


def conversation(calls, output_characters, rng):
    """OpenAI chat messages. Each call passes on the id that some earlier one returned."""
    messages, known = [{"role": "user", "content": "Tidy up my orders."}], ["W0000000"]
    for number in range(calls):
        arguments = json.dumps({"order_id": rng.choice(known), "note": rng.randbytes(8).hex()})
        call = {"id": str(number), "function": {"name": "get_order", "arguments": arguments}}
        known.append(f"W{rng.randrange(10**7):07}")
        items = [rng.randbytes(8).hex() for _ in range(output_characters // 20)]
        output = json.dumps({"order_id": known[-1], "items": items})
        messages.append({"role": "assistant", "tool_calls": [call]})
        messages.append({"role": "tool", "tool_call_id": str(number), "content": output})
    return messages


def seconds(work):
    times = []
    for _ in range(3):
        started = time.process_time()
        work()
        times.append(time.process_time() - started)
    return min(times)


def peak_megabytes(work):
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def read_and_label(path):
    return [find_edges(trajectory, "value") for trajectory in read_logs(path).trajectories]


def main():
    rng, costs = random.Random(0), []
    with tempfile.TemporaryDirectory() as folder:
        for count in (200, 2000):
            path = Path(folder, f"{count}.jsonl")
            path.write_text("\n".join(json.dumps(conversation(8, 500, rng)) for _ in range(count)))
            work = partial(read_and_label, path)
            costs.append((seconds(work), peak_megabytes(work)))
            print(
                f"{count:,} trajectories, {path.stat().st_size / 1e6:.1f} MB: "
                f"{costs[-1][0]:.2f} s, {costs[-1][1]:.0f} MB"
            )
    (short, small), (long, large) = costs
    print(f"ten times the log: {long / short:.1f}× the time, {large / small:.1f}× the memory")
    for calls, characters in ((20, 10_000), (500, 400)):
        (trajectory,) = read_logs([conversation(calls, characters, rng)]).trajectories
        times = (f"{o} {seconds(partial(find_edges, trajectory, o)):.2f} s" for o in ORACLES)
        print(f"{calls} calls, {calls * characters:,} characters of output: {', '.join(times)}")


if __name__ == "__main__":
    main()
