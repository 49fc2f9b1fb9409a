"""A stored run's data, as arrays and tables."""

from collections.abc import Hashable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from edgeprobe import pipeline
from edgeprobe.errors import BadArgument, EdgeprobeError
from edgeprobe.graphs.pairs import TARGETS, PairData
from edgeprobe.logs.trajectory import Trajectory
from edgeprobe.models.choice import Model, ModelChoice, Tokenizer
from edgeprobe.probes.scorer import Scorer
from edgeprobe.results.files import as_saved, read_graphs, read_results, saved_settings
from edgeprobe.results.own_labels import LabelledResult
from edgeprobe.results.questions import ScorerResult
from edgeprobe.store.folder import RunFolder
from edgeprobe.store.layout import ARGUMENT_SITE, OUTPUT_SITE
from edgeprobe.utils.files import StrPath
from edgeprobe.utils.text import name_of

if TYPE_CHECKING:
    from pandas import DataFrame


class Run:
    """A run folder, as `open_run` gives it. Reading it needs neither the model nor torch.

    Row k of `calls()` and of `residuals()` is the k-th stored call in file order. Row k of
    `pairs()`, `attention()` and `scores()` is one pair of calls. Labels and groups are those of the
    last analysis.
    """

    def __init__(self, folder: StrPath) -> None:
        self.folder = Path(folder)
        self._stored = RunFolder(self.folder)

    @property
    def trajectories(self) -> list[Trajectory]:
        """The trajectories, in file order."""
        return self._stored.trajectories

    @property
    def call_numbers(self) -> NDArray[np.int64]:
        """Each row's number among all calls: 0, 1, 2, … unless some are not stored."""
        return self._stored.call_numbers

    @property
    def finished(self) -> bool:
        """Whether every call within the model's context length is stored."""
        return self._stored.finished

    def calls(self) -> "DataFrame":
        """Return a row a call: trajectory, task, group, call, tool, arguments, output, reward."""
        rows = [
            (t.id, t.task_id, group, k, step.call.name, step.call.arguments, step.output, t.reward)
            for t, group in zip(self.trajectories, self._pairs().groups, strict=True)
            for k, step in enumerate(t.steps())
        ]
        columns = ["trajectory", "task", "group", "call", "tool", "arguments", "output", "reward"]
        return _frame([rows[k] for k in self.call_numbers], columns=columns)

    def pairs(self, oracle: str | None = None) -> "DataFrame":
        """Return a row a pair of calls i < j, labelled by this or the run's oracle.

        `source` and `target` are rows of `calls()` and `residuals()`. `direct` and `transitive` are
        the labels, `hops` is the shortest path or 0, and `evidence` holds an edge's `Evidence`.
        """
        data = self._pairs(oracle)
        table = data.table
        edges = {(n, e.source, e.target): e.evidence for n, g in enumerate(data.graphs) for e in g}
        return _frame(
            {
                "source": table.rows[:, 0],
                "target": table.rows[:, 1],
                "trajectory": [self.trajectories[n].id for n in table.trajectory],
                **{name: getattr(table, name) for name in ("group", "i", "j", "hops")},
                **{target: table.labels(target) for target in TARGETS},
                "evidence": [edges.get(pair, ()) for pair in table.row_of()],
            }
        )

    def residuals(self, site: str = "call-end") -> NDArray[np.float32]:
        """Return the residual stream at one site of each call, of shape (calls, L+1, d).

        "output-mean" is the mean over the call's output, and NaN where no later call saw one.
        "argument-mean" is the mean over one argument value, and has the rows of `arguments()`.
        """
        residuals = self._stored.residuals(site)
        if site == OUTPUT_SITE:
            residuals[~self._stored.has_output()] = np.nan
        return residuals

    def arguments(self) -> "DataFrame":
        """Return a row an argument value: its `call` (a row of `calls()`), `name` and tokens.

        `start` and `stop` are positions in `token_ids(call)`. A call with no value has one row,
        with no name, for the call itself. A call's values past the 32nd have none.
        """
        stored = self._stored
        owners, names = stored.owners(ARGUMENT_SITE), stored.argument_names()
        start, stop = np.vstack([stored.layouts[call][0] for call in self.call_numbers]).T
        return _frame({"call": owners, "name": names, "start": start, "stop": stop})

    def heads(self) -> "DataFrame":
        """Return a row for each head of `attention()`: its `layer` and its number `head` there.

        Both count from 0, as in `model.layers[layer]`.
        """
        counts = enumerate(self._stored.manifest.heads)
        rows = [(layer, head) for layer, count in counts for head in range(count)]
        return _frame(rows, columns=["layer", "head"])

    def attention_by_token(
        self,
        k: int,
        *,
        model: "Model | None" = None,
        tokenizer: "Tokenizer | None" = None,
        device: str = "auto",
    ) -> NDArray[np.float32]:
        """Run the model on row k, and return the mean attention from its argument values.

        The shape is (heads, tokens), for the rows of `heads()` and `token_ids(k, "call-mean")`.
        `model` is only needed if the run's has moved, or is loaded already.
        """
        from edgeprobe.capturing.packing import written_span
        from edgeprobe.capturing.token_attention import token_attention
        from edgeprobe.models.recorded import RecordedModel

        span = written_span(self._stored, int(self.call_numbers[k]))
        choice = ModelChoice(model, device, tokenizer=tokenizer)
        return token_attention(RecordedModel.of_run(self._stored.manifest, choice).engine, span)

    def attention(self) -> NDArray[np.float32]:
        """Return each head's log attention from the target's arguments to the source's output.

        The shape is (pairs, heads, 3): the mean over tokens, their maximum, and the best value's.
        """
        table = self._pairs().table
        return self._stored.attention(table.rows[:, 1], table.i)

    def scores(self) -> "DataFrame":
        """Return the out-of-fold logits, in columns such as `direct/pooled` and `direct/attention`.

        A column for one layer, such as `direct/3`, is rounded to three places.
        """
        if not (graphs := read_graphs(self.folder, read_results(self.folder)["about"])):
            raise EdgeprobeError(f"{self.folder} holds no scores. Run `edgeprobe analyze` on it.")
        return _frame(graphs["scores"])

    def evaluate(
        self,
        scorer: Scorer,
        features: str | ArrayLike = "residuals",
        *,
        name: str | None = None,
        permutations: int | None = None,
        force: bool = False,
        show_secrets: bool = False,
    ) -> ScorerResult:
        """Give a classifier the run's folds, nulls and ladder, and add it to the report.

        Args:
            scorer: Any scikit-learn classifier. Balance its classes, as the folds are pooled.
            features: "residuals" for the paper's [H_i ; H_j], "attention", or a (pairs, k) array.
            name: For the report, by default the scorer's class. It replaces one of the same name.
            permutations: For each of three nulls, by default 200. Each refits every fold.

        Example:
            >>> run.evaluate(RidgeClassifier(class_weight="balanced"), "attention")["auroc"]
        """
        if not any(hasattr(scorer, method) for method in ("decision_function", "predict_proba")):
            raise BadArgument("A scorer needs fit, and decision_function or predict_proba.")
        name = name or name_of(scorer)
        if name in ("pooled", "attention") or name.isdecimal() or "/" in name:
            raise BadArgument(f"A scorer cannot be named {name!r}. Give another with name=.")
        settings = saved_settings(self.folder)
        settings.changed(permutations=permutations)

        from edgeprobe.experiments.analysis import add_scorer, open_study

        with (
            pipeline.using_runs([self.folder], self.folder, force, show_secrets),
            pipeline.adding_results(self.folder, "evaluate") as checkpoints,
        ):
            study = open_study(self._stored, settings, "auto", checkpoints)
            return add_scorer(study, scorer, features, name, permutations)

    def probe(
        self,
        labels: Sequence[Hashable],
        of: Literal["calls", "pairs"] = "calls",
        *,
        site: str | None = None,
        layers: Sequence[int] | None = None,
    ) -> LabelledResult:
        """Probe the residuals for labels of your own, on the run's groups and folds.

        Each class is fitted against the rest, beside a baseline of position and tool names.

        Args:
            labels: One for each row of `residuals(site)`, or of `pairs()`. None leaves a row out.
            site: By default the run's.
            layers: Those whose mean is probed, by default the run's.

        Example:
            >>> run.probe(run.calls()["reward"] > 0, site="decision")["classes"]["True"]["auroc"]
        """
        if of not in ("calls", "pairs"):
            raise BadArgument('of must be "calls" or "pairs".')
        from edgeprobe.experiments.analysis import open_study
        from edgeprobe.experiments.own_labels import probe_labels

        study = open_study(self._stored, saved_settings(self.folder).changed(layers=layers), "auto")
        return as_saved(probe_labels(study, labels, of, site or study.settings.site))

    def token_ids(self, k: int, site: str = "call-end") -> list[int]:
        """Return the ids that the model saw for row k, which end with the site's last token."""
        ids: list[int] = self._stored.span(self.call_numbers[k], site)[0].tolist()
        return ids

    def _pairs(self, oracle: str | None = None) -> PairData:
        return self._stored.pairs(saved_settings(self.folder).changed(oracle=oracle))


def open_run(folder: StrPath) -> Run:
    """Open the `out` folder of `run` or `edgeprobe capture`.

    Example:
        >>> run = open_run("runs/a")
        >>> sources = run.residuals()[run.pairs()["source"]]  # (pairs, L+1, d)
    """
    return Run(folder)


def _frame(data: Any, columns: list[str] | None = None) -> "DataFrame":
    from pandas import DataFrame  # It takes half a second, which most commands can save.

    return DataFrame(data, columns=columns)
