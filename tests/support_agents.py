"""Policies that follow a script, in place of a model's choices."""

import json
import re

from edgeprobe.agents.loop import AgentLoop, Turn
from edgeprobe.logs.trajectory import Call, ChatModel, Message, Sampling, Setup


def calling(name, arguments):
    return Message(role="assistant", calls=(Call(name=name, arguments=arguments),))


def saying(text):
    return Message(role="assistant", content=text)


class Scripted:
    """Takes a list of turns, or a function from the conversation to the next turn."""

    author = ChatModel(model="script")

    def __init__(self, script):
        self.script, self.seeds = script if callable(script) else iter(script), []

    def respond(self, messages, tools, seed):
        self.seeds.append(seed)
        return Turn(self.script(messages) if callable(self.script) else next(self.script))

    def close(self):
        pass


def loop_of(environment, agent, user=None, **sampling):
    setup = Setup(environment="test", agent=Scripted.author, sampling=Sampling(**sampling))
    return AgentLoop(setup, environment, Scripted(agent), user and Scripted(user))


def guided_clerk(messages):
    """Does what a guided task's customer asks, with the ids that the outputs hold."""
    if messages[-1].role == "tool":
        return messages[-2] if "busy" in messages[-1].content else saying("Done.")
    calls = [call for message in messages for call in message.calls]
    outputs = [json.loads(m.content) for m in messages if m.role == "tool"]
    asked = messages[-1].content
    order = next((o for o in outputs if o.get("item", "?") in asked), {})
    if found := re.search(r"order (O\d+)", asked):
        return calling("get_order", {"order_id": found[1]})
    if found := re.search(r"policy on (\w+)", asked):
        return calling("get_policy", {"topic": found[1]})
    if found := re.search(r"customer id is (C\d+)", asked):
        product = {"product_id": order.get("product_id")}
        stocks = [
            o.get("stock_id") for c, o in zip(calls, outputs, strict=True) if c.arguments == product
        ]
        return calling("place_order", {"customer_id": found[1], "stock_id": [None, *stocks][-1]})
    steps = {"Track": ("track_parcel", "parcel_id"), "Refund": ("refund", "payment_id")}
    name, key = steps.get(asked.split()[0], ("get_product", "product_id"))
    return calling(name, {key: order.get(key)})


def force_local_policy(monkeypatch, script):
    """The real local policy, cache and parser, whose sampler writes what the script says.

    It spells each turn character by character, which no tokenizer would on reading it.
    """
    from edgeprobe.agents import local

    respond, pending, prompts = local.LocalPolicy.respond, [], []

    def forced(self, messages, tools, seed):
        tokenizer = self._template.tokenizer
        pieces = re.findall(r"</?tool_call>|.", self._syntax._written(script(messages)), re.DOTALL)
        spelt = (tokenizer.encode(piece, add_special_tokens=False) for piece in pieces)
        pending[:] = [
            *(t for ids in spelt for t in ids),
            tokenizer.convert_tokens_to_ids("<|im_end|>"),
        ]
        turn = respond(self, messages, tools, seed)
        prompts.append(
            (turn.message, [*self.engine._cached.tolist(), turn.message.generated.tokens[-1]])
        )
        return turn

    monkeypatch.setattr(local.LocalPolicy, "respond", forced)
    monkeypatch.setattr(local, "sample", lambda *_: pending.pop(0))
    return prompts
