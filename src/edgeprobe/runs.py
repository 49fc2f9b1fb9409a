"""A stored run's data, as arrays and tables."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from edgeprobe import pipeline
from edgeprobe.errors import BadArgument, EdgeprobeError
from edgeprobe.graphs.pairs import TARGETS, PairData
from edgeprobe.logs.trajectory import Trajectory
from edgeprobe.probes.scorer import Scorer
from edgeprobe.results.files import read_graphs, read_results, saved_settings
from edgeprobe.results.questions import ScorerResult
from edgeprobe.store.folder import RunFolder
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
        """Return the residual stream at one site of each call, of shape (calls, L+1, d)."""
        return self._stored.residuals(site)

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
        """Give a classifier the run's folds, intervals and nulls, and add it to the report.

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
