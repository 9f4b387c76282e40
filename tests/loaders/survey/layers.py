"""Compares what ComfyUI-GGUF handed to a network with what ComfyUI hands to it from the source."""

import contextlib
import functools
import inspect
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any
from unittest import mock

import gguf
import torch

from survey.checkpoint import Shapes

PLAIN_TYPES = (None, gguf.GGMLQuantizationType.F32, gguf.GGMLQuantizationType.F16)
# `layer.weight` in a module's code, unless only to learn its shape or device.
WEIGHT_READ = re.compile(r"\.([\w.]+)(?:\[[^]]*\])?\.weight\b(?!\.shape|\.device| is )")
# A layer that is handed to ComfyUI's own function for fetching weights.
LAYER_TAKEN = re.compile(r"(?:module = |cast_bias_weight\()self\.(?:\w+\.)*(\w+)")


@dataclass
class Load:
    """One call of load_state_dict."""

    network: torch.nn.Module
    tensors: dict[str, Any]


@contextlib.contextmanager
def watched_loads() -> Iterator[list[Load]]:
    loads: list[Load] = []
    load_state_dict = torch.nn.Module.load_state_dict

    def watched(network: torch.nn.Module, tensors: Any, *args: Any, **kwargs: Any) -> Any:
        loads.append(Load(network, dict(tensors)))
        # A few classes make parameters on the CPU whatever the default device is.
        if not all(tensor.is_meta for tensor in (*network.parameters(), *network.buffers())):
            network.to("meta")
        return load_state_dict(network, tensors, *args, **kwargs)

    with mock.patch.object(torch.nn.Module, "load_state_dict", watched):
        yield loads


def shapes_of(network: torch.nn.Module) -> Shapes:
    shapes = {name: tuple(tensor.shape) for name, tensor in network.state_dict().items()}
    # ComfyUI's layers of mixed precision have no weight until one is loaded.
    return shapes | {
        f"{name}.weight": tuple(module._orig_shape)
        for name, module in network.named_modules()
        if hasattr(module, "_orig_shape")
    }


@functools.cache
def layers_read_directly(module_class: Any) -> set[str]:
    """The layers whose weights a class reads as it runs, in place of calling the layer."""
    layers = set()
    for name, method in inspect.getmembers(module_class, inspect.isfunction):
        if method.__module__.startswith("comfy.") and "init" not in name:
            code = inspect.getsource(method)
            layers |= set(WEIGHT_READ.findall(code))
            if "cast_bias_weight(" in code:
                layers |= set(LAYER_TAKEN.findall(code))
    return layers


def is_decoded(network: torch.nn.Module, name: str, mark: str = "is_ggml_quantized") -> bool:
    """Whether the tensor is used only by a layer that has `mark`, which alone can decode it."""
    *path, _ = name.split(".")
    modules = [network.get_submodule(".".join(path[:end])) for end in range(len(path) + 1)]
    layer = "".join(f".{word}" for word in path if not word.isdigit())
    return hasattr(modules[-1], mark) and not any(
        layer.endswith(f".{read}")
        for module in modules[:-1]
        for read in layers_read_directly(module.__class__)
    )


def compare(source: Load, converted: Load) -> Iterator[tuple[str, str]]:
    """Yields each fault, with its tensor. ComfyUI-GGUF itself checks no shape and no bias."""
    wanted = shapes_of(source.network)
    for name in converted.tensors.keys() - wanted.keys() - source.tensors.keys():
        yield "unexpected", name
    for name, shape in wanted.items():
        tensor = converted.tensors.get(name)
        if tensor is None:
            yield "missing", name
        elif tuple(tensor.shape) != shape and (shape, tuple(tensor.shape)) != ((), (1,)):
            yield "in the wrong shape", name
        elif getattr(tensor, "tensor_type", None) in PLAIN_TYPES:
            # A slice of a quantized tensor has lost its type, and is just bytes.
            if not tensor.is_floating_point():
                yield "reshaped at load, so needs `parameters`", name
        elif not is_decoded(converted.network, name):
            yield "used bare, so needs `parameters`", name


def compare_scaled(source: Load, converted: Load) -> Iterator[tuple[str, str]]:
    """The same for int8. A layer that knows nothing of scales takes the codes for weights."""
    built = shapes_of(converted.network)
    for name, shape in shapes_of(source.network).items():
        tensor = converted.tensors.get(name)
        if tensor is None:
            yield "missing", name
        elif tensor.dtype == torch.int8 and built.get(name, shape) != shape:
            yield "built in another shape, so needs `comfyui_measures`", name
        elif tensor.dtype == torch.int8 and not is_decoded(converted.network, name, "layout_type"):
            yield "loaded without its scale", name
