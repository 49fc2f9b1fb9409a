"""What `Run.probe` returns."""

from edgeprobe.results.estimates import Mean, NotTestable, Powered, Score
from edgeprobe.results.finding import Contrast


class ClassResult(Score):
    """One class against the rest."""

    count: int
    over_baseline: Contrast


class LabelledResult(Powered):
    rows: int
    # The rows with no label, or with no vector at the site.
    left_out: int
    accuracy: Mean
    baseline_accuracy: Mean
    classes: dict[str, ClassResult | NotTestable]
