"""The report's terms in plain words, and their marking wherever they stand in a page."""

import re
from typing import NamedTuple

from markupsafe import Markup, escape

from edgeprobe.report.table import Cell, show
from edgeprobe.results.power import FEWEST_GROUPS


class Term(NamedTuple):
    name: str
    # How it is spelt in running text, as a regular expression.
    pattern: str
    meaning: str

    @property
    def id(self) -> str:
        return "term-" + re.sub(r"\W+", "-", self.name.lower())


# fmt: off
TERMS = (
    Term("Attention", "attention",
         "How much the model looks at each earlier output while writing a call. As a scorer, a "
         "probe on those amounts."),
    Term("AUROC", "AUROC",
         "The chance that an edge outscores a pair that is none. Guessing gives 0.5; 1 is "
         "perfect."),
    Term("Bilinear probe", "bilinear(?: probe)?|product",
         "Multiplies an output's residuals with an argument's (or two calls'), so it can tell "
         "which feeds which."),
    Term("Brier score", "Brier score", "A probability's mean squared error. Lower is better."),
    Term("Cannot tell", "cannot tell",
         "No gain is shown, but the run could have missed a tenth of the baseline's log-loss."),
    Term("Cohen's d", "Cohen's d", "A mean change, divided by its standard deviation."),
    Term("Crossed", "crossed", "Two sources each feed one of two later calls. Which feeds which?"),
    Term("Donor", "donor", "The conversation whose activations are copied into the recipient."),
    Term("Edge", "(?:direct )?edges?", "A link from a call to a later one that used its output."),
    Term("F1", "F1", "The harmonic mean of precision and recall."),
    Term("Gain", "gains?",
         "On the ladder, the fall in held-out log-loss, in bits per pair, when a scorer joins a "
         "baseline."),
    Term("Graph swap", "graph.swap",
         "A test against chance: the probe is retrained with other tasks' edges as labels."),
    Term("Group", "groups?",
         "Tasks that stay together in training or testing, as when they share a customer."),
    Term("Hash", "hash",
         "A random vector for each distinct call. It can only learn calls by heart."),
    Term("Head", "heads?",
         "An attention unit. L17.H3 is head 3 of model.layers[17], both from 0."),
    Term("Hop", "hops?", "One edge along a chain of calls."),
    Term("Layer", r"(?<!\.)layers?",
         "The model's state after so many blocks. Layer 0 is the input."),
    Term("Log-loss", "log-loss|bits",
         "How surprised a scorer is by the true edges. A coin costs 1 bit per pair."),
    Term("Logit", "logits?", "A score in log odds. 0 is an even chance."),
    Term("Minimal pair", "minimal pairs?", "Two conversations whose graphs differ in one edge."),
    Term("MLP", "MLP", "A small neural network in place of the linear probe."),
    Term("NLL", "Δ?NLL", "Negative log-likelihood: how surprised the model is by some tokens."),
    Term("Null", "nulls?", "The probe's scores when its labels are shuffled."),
    Term("Oracle", "oracles?",
         "The rule that says which edges are true, often by matching strings."),
    Term("Out of fold", "out.of.fold|held.out", "Scored by a probe trained on other groups."),
    Term("p-value", "(?-i:p)",
         "How often chance alone gives so large an effect. 0.05 or less counts."),
    Term("Position", "position", "A baseline that knows only where the two calls stand."),
    Term("Precision", "precision", "The share of predicted edges that are true."),
    Term("Probe", "(?:edge )?probes?",
         "A linear classifier that tells from activations whether one call fed another. The "
         "paper's reads the residual stream at each call's end."),
    Term("Random weights", "random.init|random weights", "The same architecture, untrained."),
    Term("Recall", "recall", "The share of true edges that are predicted."),
    Term("Residual stream", "residuals?(?: stream)?",
         "A transformer's vector for each token, which each block adds to."),
    Term("Risk", "risk", "How likely it is that an output, not the user, asked for a call."),
    Term("Rung", "rungs?",
         "A step on the ladder of harder comparisons. It counts only if all below are cleared."),
    Term("Scaffold", "(?:flexible )?scaffolds?",
         "A baseline that knows only positions and tool names. The flexible one also combines "
         "them."),
    Term("Scorer", "scorers?|readers?", "Anything that scores pairs of calls for being edges."),
    Term("Sentence embedding", "sentence embedding",
         "A vector for a call's text alone, from a small model."),
    Term("Shuffle", "(?:uniform|tool-pair) shuffle",
         "Labels dealt out anew. This test is too easy, so no finding rests on it."),
    Term("Site", "sites?", "The token of a call at which the model is read."),
    Term("Surface form", "surface form",
         "A baseline that compares an output's characters with the arguments'."),
    Term("Teacher forcing", "teacher.forc(?:ed|ing)",
         "The model reads calls, and does not choose them."),
    Term("Threshold", "thresholds?", "The lowest score that counts as an edge."),
    Term("Top-1", "top-1",
         "How often the best-scored of one tool's earlier calls is the source."),
    Term("Trajectory", "trajector(?:y|ies)", "One conversation of an agent, with its tool calls."),
    Term("Transitive-only", "transitive(?:-only)?",
         "Two calls joined by a chain of edges, but not directly."),
    Term("Underpowered", "underpowered",
         f"Too little data for a conclusion, whatever the p-value: usually under {FEWEST_GROUPS} "
         "groups."),
    Term("Within tool pair", "within.tool.pairs?",
         "AUROC among pairs with the same two tools, where names are no help."),
)
# fmt: on
_ANY = re.compile("|".join(rf"\b({term.pattern})\b" for term in TERMS), re.IGNORECASE)
_UNBROKEN = Markup('<span class="unbroken">{}{}</span>')


def with_terms(cell: Cell, seen: set[str]) -> Markup:
    """Return escaped text, in which each term not yet `seen` is a button that explains it."""
    text, html, position = show(cell), Markup(), 0
    for match in _ANY.finditer(text):
        if (term := TERMS[(match.lastindex or 1) - 1]).name not in seen:
            seen.add(term.name)
            # A line may break after a button, which would strand the punctuation.
            rest = text[match.end() :]
            marks = rest[: len(rest) - len(rest.lstrip(".,:;)"))]
            html += escape(text[position : match.start()])
            html += _UNBROKEN.format(_button(term, match[0]), marks)
            position = match.end() + len(marks)
    return html + escape(text[position:])


def terms_in(svg: str, seen: set[str]) -> list[Markup]:
    """Return a button for each further term in a figure's own labels."""
    labels = " ".join(re.findall(r">([^<]+)</text>", svg))
    terms = dict.fromkeys(TERMS[(match.lastindex or 1) - 1] for match in _ANY.finditer(labels))
    return [_button(term, term.name) for term in terms if term.name not in seen]


def _button(term: Term, text: str) -> Markup:
    button = Markup('<button class="term" popovertarget="{}" title="{}">{}</button>')
    return button.format(term.id, term.meaning, text)
