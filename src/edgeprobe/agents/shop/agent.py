"""A scripted agent, which interleaves a task's requests and now and then slips."""

import random
from collections.abc import Generator, Iterator

from edgeprobe.agents.shop.environment import POLICIES
from edgeprobe.agents.shop.script import Known, Script
from edgeprobe.agents.shop.tasks import NEEDS, Request, Task
from edgeprobe.logs.trajectory import Trajectory

_SLIP_RATE = 0.1
_IDLE_LOOK_UP_RATE = 0.25
# Order look-ups tend to come before acting, which is what makes edges cross.
_LOOK_UP_WEIGHT = 4

# A strand of work. It pauses before each further call, so that strands can interleave.
_Strand = Iterator[None]


def solve(name: str, task: Task, rng: random.Random) -> Trajectory:
    agent = _Agent(task, rng)
    agent.work()
    return agent.finish(name, task.reward())


class _Agent(Script):
    def __init__(self, task: Task, rng: random.Random) -> None:
        super().__init__(task.shop)
        self.hear(task.opening())
        self._task, self._rng = task, rng
        self._customer: Known | None = None
        self._seen: list[Known] = []
        self._strands: dict[_Strand, int] = {}

    def work(self) -> None:
        requests = self._task.requests
        for request in requests:
            if request.needed_id:
                self._strands[self._fulfil(request, Known(request.needed_id))] = 1
            elif request.order_id:
                self._strands[self._look_up(Known(request.order_id))] = _LOOK_UP_WEIGHT
        if any(not (request.needed_id or request.order_id) for request in requests):
            self._strands[self._search()] = _LOOK_UP_WEIGHT
        if self._rng.random() < _IDLE_LOOK_UP_RATE:
            self._strands[self._read_policy()] = 1
        while self._strands:
            strand = self._rng.choices(list(self._strands), list(self._strands.values()))[0]
            if next(strand, "finished"):
                del self._strands[strand]

    def _read_policy(self) -> _Strand:
        self.call("get_policy", topic=Known(self._rng.choice(list(POLICIES))))
        yield

    def _search(self) -> _Strand:
        customer = yield from self._identify()
        ids = self.call("list_orders", customer_id=customer)["order_ids"]
        for n in range(len(ids.value)):
            self._strands[self._look_up(ids[n])] = _LOOK_UP_WEIGHT

    def _identify(self) -> Generator[None, None, Known]:
        kind, said, corrected = self._task.identity
        if self._customer is None and kind == "email":
            lookup = self.call("find_customer", email=Known(said))
            if "error" in lookup.value:
                self.say("I cannot find that email.")
                self.hear(f"Sorry, it is {corrected}.")
                lookup = self.call("find_customer", email=Known(corrected))
            self._customer = lookup["customer_id"]
            yield
        return self._customer or Known(said)

    def _look_up(self, order_id: Known) -> _Strand:
        order = self.call("get_order", order_id=order_id)
        self._seen.append(order)
        for request in self._task.requests:
            if request.item == order.value["item"]:
                self._strands[self._fulfil(request, order[NEEDS[request.kind]])] = 1
        yield

    def _fulfil(self, request: Request, needed: Known) -> _Strand:
        if self._seen and self._rng.random() < _SLIP_RATE:
            # Now and then the agent mixes up two orders, and so fails the task.
            needed = self._rng.choice(self._seen)[NEEDS[request.kind]]
        if request.kind == "track":
            self.call("track_parcel", parcel_id=needed)
        elif request.kind == "refund":
            self.call("refund", payment_id=needed)
        else:
            product = self.call("get_product", product_id=needed)
            yield
            customer = yield from self._identify()
            self.call("place_order", customer_id=customer, stock_id=product["stock_id"])
