"""Run `drqv2-download` from a clone, installed or not."""

import sys
from pathlib import Path

if __name__ == "__main__":
    sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
    from drqv2_torchrl.analysis.download import main

    main()
