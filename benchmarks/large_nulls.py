"""How far the squared loss of large nulls is from the probe's own, on a run that can afford both.

python benchmarks/large_nulls.py RUN --oracle provided
"""

import argparse
from pathlib import Path
from unittest.mock import patch

import numpy as np

from edgeprobe.experiments.analysis import open_study
from edgeprobe.probes import linear
from edgeprobe.settings import Settings
from edgeprobe.store.folder import RunFolder


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    parser.add_argument("--oracle", default="origin")
    parser.add_argument("--permutations", type=int, default=50)
    options = parser.parse_args()
    settings = Settings(oracle=options.oracle, group_by="task", folds=20)
    study = open_study(RunFolder(options.run), settings, "cpu")
    print(f"{len(study.table):,} pairs. Each figure is the probe's, and then the squared loss's.")
    for name, fitted in (("residuals", study.residual), ("attention", study.attention)):
        with patch.object(linear, "_MOST_OPERATIONS", np.inf):
            exact = fitted.nulls(count=options.permutations)
        with patch.object(linear, "_MOST_OPERATIONS", 0):
            squared = fitted.nulls(count=options.permutations)
        for kind in exact:
            first, second = exact[kind], squared[kind]
            figures = (
                f"{k} {first[k]:.3f}, {second[k]:.3f}" for k in ("observed", "mean", "sd", "p")
            )
            gap = np.abs(np.subtract(first["aurocs"], second["aurocs"])).max()
            print(f"{name}, {kind}: {'; '.join(figures)}; largest gap {gap:.3f}")


if __name__ == "__main__":
    main()
