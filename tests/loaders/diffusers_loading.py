"""Loads a GGUF file with diffusers' from_single_file."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from types import CodeType
from typing import Any
from unittest import mock

import diffusers
import torch
from diffusers.loaders import single_file_model
from diffusers_models import is_computed


def loader_of(model_class: type) -> dict[str, Any] | None:
    """What from_single_file knows of the class, or None if it refuses the class."""
    name = single_file_model._get_single_file_loadable_mapping_class(model_class)
    return single_file_model.SINGLE_FILE_LOADABLE_CLASSES.get(name)


def with_constants(code: CodeType, replacements: dict[int, int]) -> CodeType:
    def replace(constant: Any) -> Any:
        if isinstance(constant, CodeType):
            return with_constants(constant, replacements)
        return replacements.get(constant, constant) if type(constant) is int else constant

    return code.replace(co_consts=tuple(map(replace, code.co_consts)))


@contextlib.contextmanager
def narrowed(model_class: type, sizes: dict[int, int]) -> Iterator[None]:
    """diffusers splits some fused layers at the published model's width, which is a literal in its
    code. This puts a small model's width in its place."""
    convert = (loader_of(model_class) or {})["checkpoint_mapping_fn"]
    original = convert.__code__
    convert.__code__ = with_constants(original, sizes)
    try:
        yield
    finally:
        convert.__code__ = original


def load(model_class: Any, path: Path, config: Path, sizes: dict[int, int]) -> Any:
    """Raises an error if a tensor is missing or unexpected; diffusers only logs the second."""
    fill = single_file_model.load_model_dict_into_meta

    def fill_exactly(model: Any, tensors: dict[str, Any], **options: Any) -> Any:
        expected = model.state_dict().keys()
        missing = sorted(expected - tensors.keys())
        unexpected = sorted(name for name in tensors.keys() - expected if not is_computed(name))
        if missing or unexpected:
            raise ValueError(f"missing {missing[:3]}, unexpected {unexpected[:3]}")
        return fill(model, tensors, **options)

    with (
        narrowed(model_class, sizes),
        mock.patch.object(single_file_model, "load_model_dict_into_meta", fill_exactly),
    ):
        return model_class.from_single_file(
            str(path),
            config=str(config),
            quantization_config=diffusers.GGUFQuantizationConfig(compute_dtype=torch.float32),
            local_files_only=True,
        )
