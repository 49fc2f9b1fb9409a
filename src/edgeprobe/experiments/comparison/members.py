"""The runs of a comparison, and which of them belong together."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path

from edgeprobe.errors import EdgeprobeError
from edgeprobe.results.files import read_results
from edgeprobe.results.run import About, Results


@dataclass(frozen=True)
class Member:
    name: str
    folder: Path
    results: Results
    # Named after the first run that has much the same tools.
    benchmark: str

    @property
    def about(self) -> About:
        return self.results["about"]

    @property
    def model(self) -> str:
        return self.about["model"]["revision"]

    @property
    def logs(self) -> str:
        return self.about["trajectories_sha256"]

    @property
    def choices(self) -> dict[str, str]:
        """The choices with which the same key of results.json answers another question."""
        settings, oracle = self.about["settings"], self.about["settings"]["oracle"]
        return {
            "oracle": f"typed ({', '.join(settings['id_keys'])})" if oracle == "typed" else oracle,
            "site": settings["site"],
            "grouping": settings["group_by"],
            "folds": self.about["cross_validation"],
            "C": f"{settings['C']:g}",
            "layers": ", ".join(map(str, settings.get("layers") or ())) or "the paper's depths",
        }


def difference(members: Sequence[Member], keys: Iterable[str] | None = None) -> str | None:
    """Name the first of these choices, or of all, in which the runs differ."""
    for key in members[0].choices if keys is None else keys:
        values = dict.fromkeys(member.choices[key] for member in members)
        if len(values) > 1:
            return f"the runs differ in their {key} ({'; '.join(values)})"
    return None


def label_difference(members: Sequence[Member]) -> str | None:
    """Name a difference of oracles. A benchmark of plans has no outputs, so it brings its edges."""
    matched = [member for member in members if member.choices["oracle"] != "provided"]
    benchmarks = {member.benchmark for member in matched}
    alike = [member for member in members if member.benchmark in benchmarks]
    return difference(alike, ["oracle"]) if alike else None


def read_members(folders: Sequence[Path]) -> list[Member]:
    if len(folders) < 2:
        raise EdgeprobeError("A comparison takes two run folders or more.")
    short = Counter(folder.resolve().name for folder in folders)
    members: list[Member] = []
    for folder in folders:
        results = read_results(folder)
        name = folder.resolve().name if short[folder.resolve().name] == 1 else str(folder)
        alike = (m.benchmark for m in members if _same_tools(m.about, results["about"]))
        members.append(Member(name, folder, results, next(alike, name)))
    for first, second in combinations(members, 2):
        _check_distinct(first, second)
    return members


def _same_tools(first: About, second: About) -> bool:
    """Say whether the Jaccard index of their tool names is 0.5 or more."""
    a, b = set(first["tools"]), set(second["tools"])
    return 2 * len(a & b) >= len(a | b)


def _check_distinct(first: Member, second: Member) -> None:
    if (first.model, first.logs, first.choices) == (second.model, second.logs, second.choices):
        raise EdgeprobeError(
            f"{first.folder} and {second.folder} cannot be compared: they hold the same "
            "trajectories, model and settings. Reseeding the analysis is no replication; give "
            "runs on new rollouts, other logs or other models."
        )
