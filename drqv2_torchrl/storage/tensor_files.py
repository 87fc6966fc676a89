"""Nested state as one safetensors file: plain tensors, with the rest as JSON in its header."""

import functools
import json
import operator
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save

from drqv2_torchrl.errors import UserError
from drqv2_torchrl.storage.files import atomic
from drqv2_torchrl.storage.format import FORMAT_VERSION, check_format

_TENSOR = "$tensor"


class DamagedFileError(UserError):
    pass


def save_state(state: Any, path: Path) -> None:
    """Write dicts, lists, numbers, strings and tensors, atomically."""
    tensors: dict[str, torch.Tensor] = {}

    def outline(value: Any, name: str) -> Any:
        if isinstance(value, torch.Tensor):
            tensors[name] = value.detach().to(
                "cpu", memory_format=torch.contiguous_format, copy=True
            )
            return {_TENSOR: name}
        if isinstance(value, dict):
            return {key: outline(item, f"{name}/{key}") for key, item in value.items()}
        if isinstance(value, list):
            return [outline(item, f"{name}/{index}") for index, item in enumerate(value)]
        return value

    header = {"format_version": str(FORMAT_VERSION), "state": json.dumps(outline(state, ""))}
    with atomic(path) as partial:
        partial.write_bytes(save(tensors, header))


def load_state(path: Path, *keys: str) -> Any:
    """Read a saved state, or only the part of it that `keys` lead to."""
    if not path.is_file():
        raise UserError(f"{path} is missing")
    try:
        with safe_open(path, "pt") as file:
            header = file.metadata() or {}
            check_format(int(header["format_version"]), path)

            def fill(value: Any) -> Any:
                if isinstance(value, list):
                    return [fill(item) for item in value]
                if not isinstance(value, dict):
                    return value
                if _TENSOR in value:
                    return file.get_tensor(value[_TENSOR]).clone()  # let go of the mapped file
                return {key: fill(item) for key, item in value.items()}

            return fill(functools.reduce(operator.getitem, keys, json.loads(header["state"])))
    except (SafetensorError, KeyError, ValueError) as error:
        raise DamagedFileError(f"{path} is truncated or damaged ({error})") from None
