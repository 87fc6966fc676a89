"""`mode=export`: the deterministic policy as files that run without this package."""

import importlib.util
import logging
import warnings
from pathlib import Path

import torch

from drqv2_torchrl.agents import load_policy
from drqv2_torchrl.errors import missing_extra
from drqv2_torchrl.runs.layout import RunPaths
from drqv2_torchrl.system.files import atomic
from drqv2_torchrl.system.terminal import say


def export(run_dir: Path, which: str | int) -> None:
    policy = load_policy(run_dir, which)
    for weight in (*policy.parameters(), *policy.buffers()):  # The archive expects this layout.
        weight.data = weight.data.contiguous()
    example = (policy.blank_observations(2),)
    names = list(example[0]) if policy.shape.state else ["observations"]
    axes = {0: torch.export.Dim("batch", min=1)}
    any_batch = (dict.fromkeys(names, axes) if policy.shape.state else axes,)
    program = torch.export.export(policy, example, dynamic_shapes=any_batch)

    stem = RunPaths(run_dir).export / f"policy_{'frame' * isinstance(which, int)}{which}"
    with atomic(stem.with_suffix(".pt2")) as partial, partial.open("wb") as file:
        torch.export.save(program, file)
    say(f"Wrote {stem.with_suffix('.pt2')}")

    if importlib.util.find_spec("onnxscript"):
        logging.getLogger("torch.onnx").setLevel(logging.ERROR)
        with warnings.catch_warnings(action="ignore"):  # about the exporter's own internals
            model = torch.onnx.export(
                program, input_names=names, output_names=["actions"], verbose=False
            )
        assert model is not None
        with atomic(stem.with_suffix(".onnx")) as partial:
            partial.write_bytes(model.model_proto.SerializeToString())
        say(f"Wrote {stem.with_suffix('.onnx')}")
    else:
        say(str(missing_extra("ONNX", "onnx")))
    say(f"The policy of frame {policy.frame:,}.")
    say(
        f"In: {policy.input_layout.replace('torch.', '')}. Out: [batch, {policy.shape.action_dim}]."
    )
    pixels = f" It saw render={policy.config.render}." if policy.config.sees_pixels else ""
    say(f"Hold each action for {policy.config.action_repeat} frames.{pixels}")
