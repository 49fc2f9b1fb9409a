"""A mock of an OpenAI-compatible server, on 127.0.0.1."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from edgeprobe.logs.trajectory import Call, Message

HANG = "hang"


def completion(content=None, finish_reason="stop", **functions):
    calls = [
        {"id": "x", "type": "function", "function": {"name": name, "arguments": arguments}}
        for name, arguments in functions.items()
    ]
    message = {"role": "assistant", "content": content, "tool_calls": calls}
    return 200, {"choices": [{"index": 0, "message": message, "finish_reason": finish_reason}]}


def scripted(script, request):
    """Answer with the turn that a function of the conversation gives."""

    def message(turn):
        functions = [call["function"] for call in turn.get("tool_calls", ())]
        calls = [Call(name=f["name"], arguments=json.loads(f["arguments"])) for f in functions]
        return Message(role=turn["role"], content=turn["content"] or "", calls=calls)

    said = script([*map(message, request["messages"])])
    return completion(said.content, **{c.name: json.dumps(c.arguments) for c in said.calls})


class Server(ThreadingHTTPServer):
    request_queue_size = 64


@contextmanager
def serving(answer):
    """Yield the URL of a server. `answer` takes a request, and gives a status and a body."""
    over = threading.Event()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            given = answer({**body, "headers": self.headers})
            if given == HANG:
                over.wait()
                return
            self.send_response(given[0])
            self.send_header("Content-Type", "application/json")
            self.send_header("Retry-After-Ms", "1")
            self.end_headers()
            self.wfile.write(json.dumps(given[1]).encode())

        def log_message(self, *arguments):
            pass

    with Server(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/v1"
        finally:
            over.set()
            server.shutdown()
