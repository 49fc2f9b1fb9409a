"""What each intervention shows, from its figures alone. So any saved run can be put in words."""

from collections.abc import Mapping
from typing import Literal

from edgeprobe.results.estimates import LEVEL, Effect, Mean, NotTestable, Verdict, tested
from edgeprobe.results.interventions import VALUE_KINDS, Confirmed, Forward, Kind, Knockout, Shift
from edgeprobe.results.power import FEWEST_STEERING_TASKS, caution, shortfall
from edgeprobe.utils.numbers import counted, estimate_text, p_phrase


def verdict(question: str, answer: str, sentence: str, lack: str | None) -> Verdict:
    """Return the verdict. Too little data, which `lack` describes, overrides the answer."""
    answer = "underpowered" if lack else answer
    return Verdict(question=question, answer=answer, sentence=sentence + caution(lack))


def not_testable(question: str, reason: object) -> Verdict:
    return Verdict(question=question, answer="not testable", sentence=f"Not testable: {reason}.")


def counterfactual_question(live: bool) -> str:
    mode = "With the agent going on live" if live else "With the plan held fixed"
    return f"{mode}, does an emptied output move the decoded graph more than changed values do?"


def counterfactual_verdict(contrasts: Mapping[Kind, Effect | NotTestable], live: bool) -> Verdict:
    question = counterfactual_question(live)
    gaps = {kind: gap for kind, tried in contrasts.items() if (gap := tested(tried))}
    if not gaps:
        reason = "it takes an emptied output and a changed value in the same trajectories"
        return not_testable(question, reason)
    comparisons = (
        f"{abs(gap['mean_shift']):.2f} edges {'less' if gap['mean_shift'] < 0 else 'more'} than "
        f"“{kind}” does ({p_phrase(gap['wilcoxon_p'])})"
        for kind, gap in gaps.items()
    )
    sentence = f"On average, emptying an output moves the graph by {', '.join(comparisons)}."
    leads = all(gap["mean_shift"] > 0 and gap["wilcoxon_p"] <= LEVEL for gap in gaps.values())
    answer = "yes" if leads else "no"
    if leads and (missing := [f"“{kind}”" for kind in VALUE_KINDS if kind not in gaps]):
        answer = "incomplete"
        sentence += f" There is no verdict without {' and '.join(missing)}."
    groups = min(gap["groups"] for gap in gaps.values())
    return verdict(question, answer, sentence, shortfall(groups))


PATCHING_QUESTION = "Does a patch at the source call carry the donor's edge on to the target call?"


def patching_verdict(tried: Forward | NotTestable) -> Verdict:
    if not (forward := tested(tried)):
        return not_testable(PATCHING_QUESTION, tried.get("reason"))
    layers = forward["layers"]
    # The deepest layer is named beforehand, as in the paper. Any other was picked from several.
    clear = [shift for shift in layers[:-1] if _carries(shift, "ci_simultaneous")]
    shift = layers[-1] if _carries(layers[-1], "ci") or not clear else clear[-1]
    sentence = f"At layer {shift['layer']}, the probe's probability moves by "
    sentence += f"{_shown(shift['donor'])} toward the donor"
    if beyond := shift["beyond_control"]:
        sentence += f", and by {_shown(beyond)} beyond a donor with the recipient's own label"
    if _carries(shift, "ci"):
        answer, sentence = "yes", f"{sentence}."
    elif beyond is None and shift["donor"]["ci"][0] > 0:
        answer = "incomplete"
        sentence += ". Too few pairs have a control donor to tell this from any foreign vector."
    else:
        answer, sentence = "no", f"{sentence}. {_bound(layers)}"
    most = max(forward["behaviour"], key=lambda at: at["moved"])
    if most["moved"]:
        sentence += (
            f" The model's own call changes most often at layer {most['layer']}: in "
            f"{most['moved']} of {forward['pairs']} pairs, and in {most['moved_by_control']} with "
            "the control donor."
        )
    else:
        sentence += f" At no layer does the model's own call change, in {forward['pairs']} pairs."
    return verdict(PATCHING_QUESTION, answer, sentence, shortfall(forward["tasks"]))


def _shown(mean: Mean) -> str:
    return estimate_text(mean["mean"], mean["ci"], "+.2g")


def _carries(shift: Shift, interval: Literal["ci", "ci_simultaneous"]) -> bool:
    """Tell whether the shift, and its excess over the control's, are both clear of zero."""
    means = shift["donor"], shift["beyond_control"]
    return all(mean and (ends := mean.get(interval)) and ends[0] > 0 for mean in means)


def _bound(layers: list[Shift]) -> str:
    """Say how large a shift may have been missed, at the layer that leaves the most room."""
    widest = max(layers, key=lambda shift: shift["donor"]["ci"][1])
    sentence = f"Of {counted(len(layers), 'patched layer')}, none is shown to carry the edge"
    if widest["donor"]["ci"][1] <= 0:
        return f"{sentence}."
    # The very digits of the table, in which intervals are rounded outward.
    most = _shown(widest["donor"]).rstrip("]").rpartition(" ")[2]
    return f"{sentence}, but a shift of up to {most} (at layer {widest['layer']}) is not ruled out."


STEERING_QUESTION = "Can a patch after the request move the model's choice of source?"


def steering_verdict(best: Confirmed) -> Verdict:
    first, last = best["layers"]
    sentence = (
        f"The map's best patch was “{best['span']}” at layers {first} to {last}. On "
        f"{best['tasks']} further shop tasks, it made the model take its own other source's value "
        f"in {best['moved']}. The control donor did so in {best['moved_by_control']} "
        f"({p_phrase(best['p'])})"
    )
    leads = best["moved"] > best["moved_by_control"] and best["p"] <= LEVEL
    if "p_random" in best:
        leads = leads and best["moved"] > best["moved_by_random"] and best["p_random"] <= LEVEL
        answer = "yes" if leads else "no"
        sentence += f", and a random direction of the same norm in {best['moved_by_random']}"
        sentence += f" ({p_phrase(best['p_random'])})."
    else:
        answer = "incomplete" if leads else "no"
        sentence += ". A random direction, the second control, was not tried."
    lack = shortfall(best["tasks"], "further tasks", FEWEST_STEERING_TASKS)
    return verdict(STEERING_QUESTION, answer, sentence, lack)


def knockout_verdict(cuts: list[Knockout]) -> Verdict:
    """Judge by the fewest heads that matter. Each p is corrected for the sizes that were tried."""
    question = "Does the model's choice need the heads that best point at the source?"
    clear = [cut for cut in cuts if cut["wrong"] > cut["wrong_with_random"] and cut["p"] <= LEVEL]
    cut = clear[0] if clear else cuts[-1]
    sentence = (
        f"Without the best {counted(len(cut['heads']), 'head')}, the model names a wrong value in "
        f"{cut['wrong']} of {cut['tasks']} tasks, against {cut['wrong_with_random']} without as "
        f"many random heads ({p_phrase(cut['p'])})."
    )
    lack = shortfall(cut["tasks"], "tasks", FEWEST_STEERING_TASKS)
    return verdict(question, "yes" if clear else "no", sentence, lack)
