"""The report's terms in plain words, and their marking wherever they stand in a page."""

import re
from typing import NamedTuple

from markupsafe import Markup, escape

from edgeprobe.report.table import Cell, show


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
         "How much the model looks back at each earlier output while it writes a call's "
         "arguments. As a scorer, it is a linear probe on those amounts."),
    Term("AUROC", "AUROC",
         "The chance that a pair with an edge is scored above a pair without one. Guessing gives "
         "0.5, and a perfect score is 1."),
    Term("Bilinear and product", "bilinear|product",
         "Probes that multiply the two calls' vectors, so that the best source can differ from "
         "call to call."),
    Term("Brier score", "Brier score", "The mean squared error of a probability. Lower is better."),
    Term("Cohen's d", "Cohen's d", "A mean change, divided by its standard deviation."),
    Term("Crossed", "crossed",
         "Two sources each feed one of two later calls. The scorer must say which feeds which."),
    Term("Donor", "donor",
         "The conversation whose activations are copied into another one, the recipient."),
    Term("Edge", "(?:direct )?edges?",
         "A link from one tool call to a later call that used its output."),
    Term("F1", "F1", "The harmonic mean of precision and recall."),
    Term("Graph swap", "graph.swap",
         "A test against chance. The probe is trained again with each task's edges replaced by "
         "those of another task of the same length."),
    Term("Group", "groups?",
         "Tasks that are kept together in training or in testing, for instance because they share "
         "a customer."),
    Term("Hash", "hash",
         "A random vector for each distinct call. It knows nothing, so it shows what a probe "
         "gains by learning calls by heart."),
    Term("Head", "heads?", "One of the parallel attention units in a block of the model."),
    Term("Hop", "hops?", "One edge along a chain of calls."),
    Term("Layer", "layers?", "The model's state after so many blocks. Layer 0 is the input."),
    Term("Logit", "logits?", "A score in log odds, where 0 stands for an even chance."),
    Term("Minimal pair", "minimal pairs?", "Two conversations whose graphs differ in one edge."),
    Term("MLP", "MLP", "A small neural network, used in place of the linear probe."),
    Term("NLL", "Δ?NLL", "Negative log-likelihood: how surprised the model is by some tokens."),
    Term("Null", "nulls?", "The scores that the probe gets when its labels are shuffled."),
    Term("Oracle", "oracles?",
         "The rule that says which edges are true, for instance that a value in the arguments "
         "also stands in an earlier output."),
    Term("Out of fold", "out.of.fold|held.out",
         "Scored by a probe that was trained on other groups of tasks."),
    Term("p-value", "(?-i:p)",
         "How often chance alone would give so large an effect. At 0.05 or less, we count it."),
    Term("Position", "position",
         "A baseline that knows only where the two calls stand in the conversation."),
    Term("Precision", "precision", "The share of the predicted edges that are true."),
    Term("Probe", "(?:edge )?probes?",
         "A linear classifier that is trained to tell from the model's activations whether one "
         "call fed another. The paper's probe reads the residual stream at the end of each call."),
    Term("Random weights", "random.init|random weights",
         "The same architecture with no training. It shows what any network would give."),
    Term("Recall", "recall", "The share of the true edges that are predicted."),
    Term("Residual stream", "residuals?(?: stream)?",
         "The vector that a transformer keeps for each token, and that each block adds to."),
    Term("Risk", "risk", "How likely it is that an output, and not the user, asked for a call."),
    Term("Rung", "rungs?",
         "A step on the ladder of ever harder comparisons. A rung counts only if all below it "
         "are cleared."),
    Term("Scaffold", "(?:flexible )?scaffolds?",
         "A baseline that knows only the two calls' positions and tool names. The flexible one "
         "can also combine them. Neither uses the model."),
    Term("Scorer", "scorers?|readers?",
         "Anything that gives each pair of calls a score for being an edge."),
    Term("Sentence embedding", "sentence embedding",
         "A vector for each call's text, from a small model that sees nothing else."),
    Term("Shuffle", "(?:uniform|tool-pair) shuffle",
         "Labels dealt out anew among all pairs, or among pairs with the same two tools. Both "
         "tests are too easy to pass, so no finding rests on them."),
    Term("Site", "sites?", "The token of a call at which the model's state is read."),
    Term("Surface form", "surface form",
         "A baseline that compares the characters of an output with those of the arguments."),
    Term("Teacher forcing", "teacher.forc(?:ed|ing)",
         "The model reads calls that another agent made, and does not choose them."),
    Term("Threshold", "thresholds?", "The score at or above which a pair counts as an edge."),
    Term("Top-1", "top-1",
         "Among several earlier calls of one tool, how often the best-scored one is the source."),
    Term("Trajectory", "trajector(?:y|ies)", "One conversation of an agent, with its tool calls."),
    Term("Transitive-only", "transitive(?:-only)?",
         "Two calls that are joined by a chain of edges, but by no edge of their own."),
    Term("Underpowered", "underpowered", "There are too few tasks or edges to draw a conclusion."),
    Term("Within tool pair", "within.tool.pairs?",
         "AUROC among pairs that have the same two tools, so that tool names are no help."),
)
# fmt: on
_ANY = re.compile("|".join(rf"\b({term.pattern})\b" for term in TERMS), re.IGNORECASE)


def with_terms(cell: Cell, seen: set[str]) -> Markup:
    """Return escaped text, in which each term not yet `seen` is a button that explains it."""
    text, html, position = show(cell), Markup(), 0
    for match in _ANY.finditer(text):
        if (term := TERMS[(match.lastindex or 1) - 1]).name not in seen:
            seen.add(term.name)
            html += escape(text[position : match.start()]) + _button(term, match[0])
            position = match.end()
    return html + escape(text[position:])


def terms_in(svg: str, seen: set[str]) -> list[Markup]:
    """Return a button for each further term in a figure's own labels."""
    labels = " ".join(re.findall(r">([^<]+)</text>", svg))
    terms = dict.fromkeys(TERMS[(match.lastindex or 1) - 1] for match in _ANY.finditer(labels))
    return [_button(term, term.name) for term in terms if term.name not in seen]


def _button(term: Term, text: str) -> Markup:
    button = Markup('<button class="term" popovertarget="{}" title="{}">{}</button>')
    return button.format(term.id, term.meaning, text)
