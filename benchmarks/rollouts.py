"""Time a rollout against a server that takes 200 ms a reply: one task at a time, and 32 at once.

    python benchmarks/rollouts.py

The server is a mock in another process, on 127.0.0.1. Its reply depends on the seed and on the
whole conversation, so a task that saw another's state would change the file. The script exits with
1 if the two files differ, or if the gain is under 20 times.
"""

import argparse
import json
import multiprocessing
import os
import random
import sys
import tempfile
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import edgeprobe

REPLY_SECONDS = 0.2
AT_ONCE, WANTED_GAIN = 32, 20


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        rng = random.Random(json.dumps([request["seed"], request["messages"]]))
        tool = rng.choice(request["tools"])["function"]
        words = request["messages"][1]["content"].split()
        arguments = {key: rng.choice(words) for key in tool["parameters"]["required"]}
        call = {"function": {"name": tool["name"], "arguments": json.dumps(arguments)}}
        body = json.dumps({"choices": [{"message": {"tool_calls": [call]}}]}).encode()
        time.sleep(REPLY_SECONDS)
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass


class Server(ThreadingHTTPServer):
    request_queue_size = 4 * AT_ONCE


def serve(ports):
    server = Server(("127.0.0.1", 0), Handler)
    ports.put(server.server_port)
    server.serve_forever()


def timed(url, tasks, turns, concurrency):
    """Return the seconds that a rollout took, those of this process's CPU, and its file."""
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder, "shop.jsonl")
        options = {"limit": tasks, "max_turns": turns, "concurrency": concurrency}
        started, cpu_started = time.perf_counter(), time.process_time()
        edgeprobe.rollout("shop", model="mock", server=url, out=out, **options)
        return time.perf_counter() - started, time.process_time() - cpu_started, out.read_bytes()


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--tasks", type=int, default=AT_ONCE)
    parser.add_argument("--turns", type=int, default=10)
    options = parser.parse_args()
    os.environ["NO_PROXY"] = "127.0.0.1"
    ports = multiprocessing.Queue()
    multiprocessing.Process(target=serve, args=[ports], daemon=True).start()
    url = f"http://127.0.0.1:{ports.get()}/v1"
    timed(url, 1, 1, 1)  # The first rollout also imports the client.
    seconds, files = {}, set()
    for concurrency in (1, AT_ONCE):
        seconds[concurrency], cpu, file = timed(url, options.tasks, options.turns, concurrency)
        files.add(file)
        each = 1000 * cpu / (options.tasks * options.turns)
        print(
            f"{concurrency:2} at once: {seconds[concurrency]:6.2f} s, {each:.1f} ms of CPU a reply"
        )
    gain = seconds[1] / seconds[AT_ONCE]
    print(f"{gain:.1f} times as fast. The files {'are the same' if len(files) == 1 else 'differ'}.")
    sys.exit(len(files) > 1 or gain < WANTED_GAIN)


if __name__ == "__main__":
    main()
