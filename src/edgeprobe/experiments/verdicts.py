"""A yes or no for each of the paper's questions. The finding is the statement to quote."""

from edgeprobe.graphs.pairs import Target
from edgeprobe.results import questions, run
from edgeprobe.results.estimates import LEVEL, NotTestable, Powered, Verdict, gap_text, tested
from edgeprobe.utils.numbers import p_phrase

_WITHOUT_TEXT = (
    "scaffold",
    "flexible_scaffold",
    "most_recent",
    "first_feeds_first",
    "chance",
    "output_length",
)
_EDGES: dict[Target, str] = {"direct": "direct edges", "transitive": "transitive-only edges"}


def verdicts(results: run.Results) -> dict[str, Verdict]:
    by_name, probe = {}, tested(results.get("direct"))

    def add(name: str, question: str, outcome: tuple[str, str]) -> None:
        by_name[name] = Verdict(question=question, answer=outcome[0], sentence=outcome[1])

    for target, edges in _EDGES.items():
        if target in results:
            question = f"For {edges}, does the residual stream add to every baseline?"
            add(target, question, _against(results, target, run.BASELINES))
    if probe:
        question = "For direct edges, does the residual stream add to position and tool names?"
        add("beyond_scaffold", question, _against(results, "direct", run.BASELINES[:3]))
    if "relational" in results:
        question = "Does attention tell like calls apart better than position and tool names do?"
        add("relational", question, _relational(results["relational"]))
    if probe and (random := tested(results.get("random_init"))):
        add("training", "Does training add to what is read?", _training(random, probe))
    if typed := tested(results.get("typed_oracle")):
        question = "Under the typed oracle, does the residual stream add to every baseline?"
        add("typed_oracle", question, _against(typed, "direct", run.BASELINES))
    failure = tested(results.get("early_failure"))
    if failure and (horizon := tested(failure["horizons"]["2"])):
        question = "Do two calls foretell failure better than the baselines?"
        add("early_failure", question, _failure(horizon))
    return by_name | {
        k.replace(".", "_"): v["verdict"] for k, v in run.interventions_of(results).items()
    }


def _underpowered(sentence: str, result: Powered) -> tuple[str, str]:
    return "underpowered", f"{sentence} Underpowered ({result['reason']}): draw no conclusion."


def _against(results: run.Headline, target: Target, names: tuple[str, ...]) -> tuple[str, str]:
    """Answer yes if the probe passes the graph swap and adds to each of these baselines."""
    probe, edges = results[target], _EDGES[target]
    if probe["status"] == "not testable":
        return "not testable", f"The {edges} are not testable: {probe['reason']}."
    swap = run.nulls_of(results, target).get("graph_swap")
    baselines = {n: b for n, b in run.baselines_of(results, target).items() if n in names}
    sentence = f"The probe reads {edges} at AUROC {probe['auroc']:.3f}"
    if swap:
        sentence += ", above" if swap["p"] <= LEVEL else ", no better than"
        sentence += f" the graph-swap null ({p_phrase(swap['p'])})"
    sentence += "."
    if baselines:
        name, strongest = max(baselines.items(), key=lambda item: item[1]["auroc"])
        gap = strongest["residual_minus_baseline"]
        stands = (
            "beats" if gap["ci"][0] > 0 else "loses to" if gap["ci"][1] < 0 else "is level with"
        )
        sentence += (
            f" It {stands} the strongest baseline, {name} ({strongest['auroc']:.3f}; "
            f"difference {gap_text(gap)})."
        )
    gains = {name: baseline["contribution"] for name, baseline in baselines.items()}
    unbeaten = [name for name in gains if gains[name]["ci"][0] <= 0]
    if probe["status"] == "underpowered":
        return _underpowered(sentence, probe)
    if unbeaten:
        name = max(unbeaten, key=lambda name: baselines[name]["auroc"])
        gain = gap_text(gains[name])
        return "no", f"{sentence} Adding the residual to {name} shows no gain ({gain})."
    scaffold = tested(results.get("scaffold"))
    if scaffold and (lead := scaffold["over_hash"].get(target)) and lead["ci"][0] <= 0:
        return "no", f"{sentence} It shows no gain over a hash of each call ({gap_text(lead)})."
    if swap and swap["p"] > LEVEL:
        return "no", f"{sentence} So there is no evidence that the graph can be read."
    missing = [name for name in names if name not in baselines] + ["the graph swap"] * (not swap)
    if missing:
        return "incomplete", f"{sentence} There is no verdict without {', '.join(missing)}."
    least = min(gains.values(), key=lambda d: d["delta"])
    sentence += f" Adding the residual improves each baseline, by {gap_text(least)} or more."
    return "yes", sentence


def _relational(attention: questions.RelationalResult | NotTestable) -> tuple[str, str]:
    """Answer yes if attention passes the graph swap and leads each baseline without text."""
    if attention["status"] == "not testable":
        return "not testable", f"The relational reader is not testable: {attention['reason']}."
    if attention["within_tool_pair"] is None:
        return "not testable", "No tool pair has both an edge and a pair that is none."
    baselines = {
        name: attention["baselines"][name]
        for name in _WITHOUT_TEXT
        if name in attention["baselines"]
    }
    name, strongest = max(baselines.items(), key=lambda item: item[1]["within_tool_pair"] or 0)
    surface = attention["baselines"]["surface"]
    sentence = (
        f"Within tool pairs, attention reads direct edges at AUROC "
        f"{attention['within_tool_pair']:.3f}"
        f", against {strongest['within_tool_pair']:.3f} for {name.replace('_', ' ')} (difference "
        f"{gap_text(strongest['lead']['within_tool_pair'])}). Surface form, which compares the "
        f"texts and needs no model, gives {surface['within_tool_pair']:.3f} (difference "
        f"{gap_text(surface['lead']['within_tool_pair'])})."
    )
    if attention["status"] == "underpowered":
        return _underpowered(sentence, attention)
    if not (swap := tested(attention["random_label"]["graph_swap"])):
        return "incomplete", f"{sentence} There is no verdict without the graph swap."
    if swap["p"] > LEVEL:
        return "no", f"{sentence} It does not beat the graph-swap null ({p_phrase(swap['p'])})."
    leads = {name: baseline["lead"]["within_tool_pair"] for name, baseline in baselines.items()}
    name, least = min(leads.items(), key=lambda item: item[1]["ci"][0])
    if least["ci"][0] <= 0:
        return (
            "no",
            f"{sentence} It shows no lead over {name.replace('_', ' ')} ({gap_text(least)}).",
        )
    return "yes", sentence


def _training(random: questions.RandomInitResult, probe: questions.ProbeResult) -> tuple[str, str]:
    sentence = (
        f"Random weights read direct edges at {random['auroc']:.3f}, trained ones at "
        f"{probe['auroc']:.3f}. With position in both, training changes the AUROC by "
        f"{gap_text(random['training_gap'])}."
    )
    if probe["status"] == "underpowered":
        return "underpowered", sentence
    return "yes" if random["training_gap"]["ci"][0] > 0 else "no", sentence


def _failure(horizon: questions.Horizon) -> tuple[str, str]:
    baselines = {name: horizon[name] for name in questions.FAILURE_BASELINES}
    name, strongest = max(baselines.items(), key=lambda item: item[1]["auroc"])
    sentence = (
        f"Edge features predict failure at AUROC {horizon['edge']['auroc']:.3f}, against "
        f"{strongest['auroc']:.3f} for the strongest baseline, {name.replace('_', '-')} "
        f"(difference {gap_text(strongest['edge_minus_this'])})."
    )
    if horizon["status"] == "underpowered":
        return "underpowered", f"{sentence} Underpowered: {horizon['reason']}."
    beats_all = all(baseline["edge_minus_this"]["ci"][0] > 0 for baseline in baselines.values())
    return "yes" if beats_all and horizon["edge"]["ci"][0] > 0.5 else "no", sentence
