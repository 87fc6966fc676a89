"""Redraw the results page's figures from the logs here: python docs/results/redraw.py [DIR]"""

import shutil
import sys
import tempfile
from pathlib import Path

from drqv2_torchrl.analysis import plot

HERE = Path(__file__).parent
BY_SUCCESS = ("demos", "meta_world")


def main(out: Path) -> None:
    for group in sorted({log.parents[1] for log in HERE.glob("*/*/eval.csv")}):
        with tempfile.TemporaryDirectory() as figures:
            metric = "success" if group.name in BY_SUCCESS else "return"
            plot.main([str(group), "--metric", metric, "--seeds", "--out", figures])
            shutil.copy(Path(figures, "curves.png"), out / f"{group.name}.png")


if __name__ == "__main__":
    main(Path(sys.argv[1]) if len(sys.argv) > 1 else HERE)
