"""A log with made-up credentials. They are built in parts, so that no scanner flags them."""

import json

from support import answer, ask

KEY = "AKIA" + "QZ7M4XW2KD9PLT5R"
PASSWORD = 'Vq8zLmw&Tk4ré"9xPb'
# Any of these, in whatever was shown, is a leak: a cut or an escape leaves at least one whole.
PIECES = ("QZ7M4X", "9PLT5R", "Vq8zL", "Tk4r", "9xPb")


def conversation(order="W1234"):
    return [
        {"role": "user", "content": f"Deploy {order}. Use {PASSWORD} if it asks."},
        ask(("a", "read_config", {"path": "deploy.env"})),
        answer("a", json.dumps({"id": KEY, "hint": PASSWORD, "order": order})),
        ask(("b", "log_in", {"user": "ann", "password": PASSWORD, "with": KEY})),
        answer("b", f"Welcome. {'.' * 1183}{PASSWORD} was accepted, session S-{order}"),
        ask(("c", "shell", {"command": f"deploy {order} S-{order} {PASSWORD} {KEY}"})),
        answer("c", "done"),
    ]


def write_log(path, *conversations, mode=0o600):
    path.parent.mkdir(exist_ok=True)
    path.write_text("".join(json.dumps({"messages": turns}) + "\n" for turns in conversations))
    path.chmod(mode)
    return path


def leaks(text):
    return [piece for piece in PIECES if piece in text]
