"""Time every part beside a plain version, print the ratios and write them as JSON."""

import argparse
import importlib
import json
from pathlib import Path

from benchmarks.timing import Row
from drqv2_torchrl.envs import opengl
from drqv2_torchrl.runs.report import provenance
from drqv2_torchrl.system.device import choose_compute, tune_process

# By name, since some import dm_control, which must wait for the choice of renderer.
SECTIONS = {
    "update": ("updates", "rows"),
    "loop": ("runs", "loop_rows"),
    "sampling": ("parts", "sampling_rows"),
    "augmentations": ("augmentations", "rows"),
    "env": ("parts", "env_step_rows"),
    "overhead": ("overhead", "rows"),
    "render": ("parts", "render_rows"),
    "raycast": ("parts", "raycast_rows"),
    "acting": ("parts", "acting_rows"),
    "checkpoint": ("runs", "checkpoint_rows"),
    "startup": ("runs", "startup_rows"),
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=SECTIONS, default=list(SECTIONS))
    parser.add_argument("--device", default="auto")
    parser.add_argument("--precision", choices=["auto", "bfloat16", "float32"], default="auto")
    parser.add_argument("--json", type=Path, default=Path("benchmark.json"))
    arguments = parser.parse_args()

    compute = choose_compute(arguments.device, arguments.precision)
    tune_process(compute)  # for the plain versions too
    report = provenance(compute, opengl.select_renderer(compute.device.index or 0)) | {"rows": []}
    print(report["hardware"], report["precision"], report["renderer"], sep="\n")
    for section in arguments.only:
        module, function = SECTIONS[section]
        print(f"\n{section}")
        for row in getattr(importlib.import_module(f"benchmarks.{module}"), function)(compute):
            print(_line(row), flush=True)
            report["rows"].append({"section": section, **row._asdict()})
            arguments.json.write_text(json.dumps(report, indent=2) + "\n")


def _line(row: Row) -> str:
    line = f"  {row.case:<62}{row.ours_ms:10.3f} ms"
    if row.baseline_ms is not None:
        ratio = row.baseline_ms / row.ours_ms
        line += f"  {ratio:5.2f}× {row.baseline} ({row.baseline_ms:.3f} ms)"
    if row.floor_ms is not None:
        line += f", {row.ours_ms / row.floor_ms:.2f}× the floor"
    return line


if __name__ == "__main__":
    main()
