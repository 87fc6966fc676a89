"""A convolution with its ReLU, in the form that each device runs fastest."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor


def uses_tensor_cores(device: torch.device, dtype: torch.dtype) -> bool:
    return device.type == "cuda" and dtype == torch.bfloat16 and torch.version.cuda is not None


def conv_relu(inputs: Tensor, weight: Tensor, bias: Tensor, stride: tuple[int, int]) -> Tensor:
    """Unpadded and channels-last, in the precision of `inputs`."""
    weight, bias = weight.to(inputs.dtype), bias.to(inputs.dtype)
    if uses_tensor_cores(inputs.device, inputs.dtype) and not torch.compiler.is_compiling():
        return _FusedConvReLU.apply(inputs, weight, bias, stride)
    return F.conv2d(inputs, weight, bias, stride).relu_()


class _FusedConvReLU(torch.autograd.Function):
    """cuDNN's one kernel for all three steps, which has no gradient of its own.

    With 32 channels, separate passes for the bias and the ReLU cost as much as the convolution.
    """

    @staticmethod
    def forward(ctx: Any, inputs: Tensor, weight: Tensor, bias: Tensor, stride: Any) -> Tensor:
        outputs = torch.cudnn_convolution_relu(inputs, weight, bias, stride, (0, 0), (1, 1), 1)
        ctx.save_for_backward(inputs, weight, outputs)
        ctx.stride = stride
        return outputs

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        inputs, weight, outputs = ctx.saved_tensors
        gradient = torch.ops.aten.threshold_backward(gradient, outputs, 0)
        wanted = [ctx.needs_input_grad[0], True, False]
        for_inputs, for_weight, _ = torch.ops.aten.convolution_backward(
            gradient, inputs, weight, None, ctx.stride, (0, 0), (1, 1), False, (0, 0), 1, wanted
        )
        # Over the batch first: one sum down to 32 numbers would leave most of the GPU idle.
        for_bias = gradient.permute(0, 2, 3, 1).sum(0, dtype=torch.float32).sum((0, 1))
        return for_inputs, for_weight, for_bias, None
