"""Shop tasks with one choice of source, laid out so that one token shows what the model chose."""

from dataclasses import dataclass

import numpy as np
from torch import Tensor

from edgeprobe.agents.shop.choices import Choice
from edgeprobe.agents.shop.environment import tool_schemas
from edgeprobe.models.templates.dialect import Dialect
from edgeprobe.models.tokens import Tokens, shared_length
from edgeprobe.utils.arrays import Ints

SPANS = ("request", "source calls", "outputs", "outputs without ids", "decision")


@dataclass(frozen=True)
class Trial:
    # The recipient's, the donor's and the control's, each up to the payment id's telling token.
    contexts: list[Tokens]
    # That token for the recipient's right and other payment, and for the donor's and the control's.
    answers: list[int]
    spans: dict[str, Ints]

    def choice(self, logits: Tensor) -> tuple[int, float]:
        """Return the greedy token's place in `answers`, or 4, and the other source's logit lead."""
        chosen = int(logits.argmax())
        lead = float(logits[0, self.answers[1]] - logits[0, self.answers[0]])
        return [*self.answers, chosen].index(chosen), lead


def lay_out(dialect: Dialect, trio: tuple[Choice, Choice, Choice]) -> Trial | None:
    """Tokenise a trio, or return None if its conversations do not line up token by token."""
    template, (recipient, donor, control) = dialect.template, trio
    right, other = (recipient.orders[k].payment_id for k in (recipient.wanted, donor.wanted))
    payments = [right, other, *(c.orders[c.wanted].payment_id for c in (donor, control))]

    def text(choice: Choice, payment_id: str) -> str:
        return template.render(choice.messages(payment_id), tool_schemas())

    endings = [template.tokenise(text(recipient, payment))[0] for payment in payments]
    length = min(shared_length(endings[0], ending) for ending in endings)
    answers = [int(ending[length]) for ending in endings]
    whole = [
        endings[0],
        *(template.tokenise(text(c, p))[0] for c, p in zip(trio[1:], payments[2:], strict=True)),
    ]
    tellers = [int(tokens[length]) for tokens in whole if len(tokens) == len(whole[0])]
    if len(set(answers)) < 4 or tellers != [answers[0], *answers[2:]]:
        return None

    written = text(recipient, right)
    starts, stops = np.array(template.tokenise(written)[1][:length]).T

    def over(first: int, last: int) -> Ints:
        return np.flatnonzero((stops > first) & (starts < last))

    def of(piece: str, after: int = 0) -> tuple[int, int]:
        return (piece_start := written.index(piece, after)), piece_start + len(piece)

    request, calls, outputs = of(recipient.request), [], []
    position = request[1]
    for order in recipient.orders:
        call = written.index(dialect.opening + "get_order", position)
        # By its ends, since a template may escape the quotes between them.
        item = of(order.item, call)[0]
        start, position = written.rindex("{", call, item), of("}", of(order.payment_id, item)[1])[1]
        calls.append(over(call, start)[:-1])
        outputs.append(over(start, position))
    ids = np.flatnonzero(whole[0][:length] != whole[2][:length])
    decision = over(written.index(dialect.opening + "refund", position), len(written))
    spans = (
        over(*request),
        np.concatenate(calls),
        np.concatenate(outputs),
        np.setdiff1d(np.concatenate(outputs), ids),
        np.r_[decision[0] - 1, decision],
    )
    return Trial(
        [tokens[:length] for tokens in whole], answers, dict(zip(SPANS, spans, strict=True))
    )
