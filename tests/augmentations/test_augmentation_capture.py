"""Augmentations can be traced, captured in a CUDA graph and exported."""

import numpy as np
import pytest
import torch
from machine import needs_gpu
from tensordict import TensorDict
from torch._subclasses.fake_tensor import FakeTensorMode

from drqv2_torchrl.augmentations import AUGMENTATIONS, make_pipeline


@pytest.fixture(params=AUGMENTATIONS)
def augmentation(request):
    torch.manual_seed(0)
    return AUGMENTATIONS[request.param]()


def batch_for(augmentation, device="cpu"):
    if augmentation.observes == "state":
        return torch.randn(64, 5, device=device)
    return torch.randint(256, (64, 6, 24, 24), dtype=torch.uint8, device=device)


def augment(augmentation, observations):
    """The current and the next observation, by way of a TensorDict as in training."""
    keys = augmentation.in_keys
    batch = TensorDict(dict.fromkeys(keys, observations), [len(observations)])
    batch = augmentation(batch)
    return torch.stack([batch[key] for key in keys])


def assert_same_but_for_rounding(result, expected):
    torch.testing.assert_close(
        result.cpu(), expected.cpu(), rtol=0, atol=1 if result.dtype == torch.uint8 else 1e-5
    )


def test_needs_no_values_and_stays_on_the_inputs_device(augmentation):
    # Fake tensors raise where a value is read or two devices meet.
    expected = augment(augmentation, batch_for(augmentation))
    with FakeTensorMode():
        observations = batch_for(augmentation, "meta")
        assert all(part.is_meta for part in augmentation.draw(observations))
        result = augment(augmentation, observations)
    assert (result.is_meta, result.shape, result.dtype) == (True, expected.shape, expected.dtype)


def test_compiles_as_one_graph_that_agrees_with_the_cpu_shortcuts(augmentation):
    observations = batch_for(augmentation)
    torch.compiler.reset()
    results = []
    for function in (augment, torch.compile(augment, fullgraph=True, backend="eager")):
        torch.manual_seed(1)
        results.append(function(augmentation, observations))
    assert_same_but_for_rounding(*results)


def test_autocast_changes_nothing(augmentation):
    observations = batch_for(augmentation)
    draw = augmentation.draw(observations)
    with torch.autocast("cpu", torch.bfloat16):
        result = augmentation.apply_draw(observations, draw)
    assert torch.equal(result, augmentation.apply_draw(observations, draw))


@needs_gpu
def test_a_cuda_graph_draws_afresh_and_agrees_with_the_cpu(augmentation):
    observations = batch_for(augmentation, "cuda")
    warm_up = torch.cuda.Stream()
    warm_up.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(warm_up):
        augment(augmentation, observations)
    torch.cuda.current_stream().wait_stream(warm_up)

    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        draw = augmentation.draw(observations)
        result = augmentation.apply_draw(observations, draw)
        both = augment(augmentation, observations)
    graph.replay()
    first = both.clone()
    graph.replay()

    assert not torch.equal(both, first)
    expected = augmentation.apply_draw(observations.cpu(), tuple(part.cpu() for part in draw))
    assert_same_but_for_rounding(result, expected)


class Acting(torch.nn.Module):
    def __init__(self, pipeline):
        super().__init__()
        self.pipeline = pipeline

    def forward(self, pixels):
        return self.pipeline.for_acting(pixels)


@pytest.mark.parametrize("name", ["crop", "translate"])
def test_acting_exports_with_a_dynamic_batch(name):
    onnxruntime = pytest.importorskip("onnxruntime")
    acting = Acting(make_pipeline([name, "color_jitter"], "pixels", 8)).eval()
    pixels = batch_for(acting.pipeline[0])
    program = torch.export.export(
        acting, (pixels,), dynamic_shapes=[{0: torch.export.Dim("batch")}]
    )
    model = torch.onnx.export(program, verbose=False, optimize=False).model_proto
    session = onnxruntime.InferenceSession(model.SerializeToString())
    for batch in (pixels[:1], pixels[:5]):
        assert torch.equal(program.module()(batch), acting(batch))
        np.testing.assert_array_equal(
            session.run(None, {"pixels": batch.numpy()})[0], acting(batch)
        )
