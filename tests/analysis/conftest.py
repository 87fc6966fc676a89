import json

import pytest
import yaml

from drqv2_torchrl.analysis import iqm


@pytest.fixture
def make_run(tmp_path):
    """Write a run folder whose evaluations are 1000 frames apart."""

    def make(
        name, returns, env="cheetah_run", seed=1, preset="paper", run_id=None, budget=None, **agent
    ):
        folder = tmp_path / name
        folder.mkdir(parents=True)
        config = {"seed": seed, "env": env, "obs": "pixels", "preset": preset}
        config["agent"] = {"name": "drqv2", **agent}
        config |= {"train": {"frames": budget}} if budget else {}
        (folder / "config.yaml").write_text(yaml.safe_dump(config))
        rows = [f"{1000 * i},{500 * i},{value},{60 * i}\n" for i, value in enumerate(returns)]
        (folder / "eval.csv").write_text("frame,step,episode_return,seconds\n" + "".join(rows))
        if run_id:
            (folder / "run.json").write_text(json.dumps({"format_version": 1, "run_id": run_id}))
        return folder

    return make


@pytest.fixture
def make_curves(tmp_path):
    """Write a CSV from {(method, task, seed): {frame: return}}."""

    def make(curves, name="curves.csv"):
        lines = ["method,task,seed,frame,return"] + [
            f'"{method}",{task},{seed},{frame},{value}'
            for (method, task, seed), points in curves.items()
            for frame, value in points.items()
        ]
        path = tmp_path / name
        path.write_text("\n".join(lines) + "\n", encoding="utf-8")
        return path

    return make


@pytest.fixture
def write(tmp_path):
    def write(name, text):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text if isinstance(text, str) else json.dumps(text), encoding="utf-8")
        return path

    return write


@pytest.fixture
def iqms(report):
    """Each method's IQM and number of runs."""
    return lambda *args: {name: (r["iqm"], r["runs"]) for name, r in report(*args).items()}


@pytest.fixture
def report(capsys):
    """What `iqm --json` prints, by method."""

    def run(*args):
        iqm.main([*map(str, args), "--json", "--resamples", "200"])
        return {record["method"]: record for record in json.loads(capsys.readouterr().out)}

    return run


@pytest.fixture
def refusal(capsys):
    """The message with which a command fails."""

    def run(*args, main=iqm.main):
        with pytest.raises(SystemExit) as stopped:
            main(list(map(str, args)))
        assert stopped.value.code != 0
        return capsys.readouterr().err

    return run
