"""The built wheel holds everything, and nothing under a name that is not ours."""

import os
import subprocess
import sys
import zipfile

from tiny_runs import ROOT, rows, tiny


def test_the_wheel_trains_from_any_folder(tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "--target=wheel", "-d", tmp_path]
    subprocess.run(build, cwd=ROOT, check=True)
    site = tmp_path / "site"
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(site)
    assert all(path.name.startswith("drqv2_torchrl") for path in site.iterdir())

    script = (
        "from drqv2_torchrl import cli; "
        f"assert cli.CONF_DIR.is_relative_to({str(site)!r}); "
        "cli.main()"
    )
    command = [sys.executable, "-c", script, *tiny("drqv2", "train.frames=100")]
    subprocess.run(command, cwd=tmp_path, env=os.environ | {"PYTHONPATH": str(site)}, check=True)
    (folder,) = (tmp_path / "runs").iterdir()
    assert rows(folder)[-1]["frame"] == "100"
