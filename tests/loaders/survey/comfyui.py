"""Builds ComfyUI's models on the meta device, and loads GGUF files of them through ComfyUI-GGUF."""

import contextlib
import importlib
import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any
from unittest import mock

import numpy as np
import torch

from survey import denoisers, encoders
from survey.checkpoint import Checkpoint, Shapes
from survey.layers import Load, compare, compare_scaled, shapes_of, watched_loads


@dataclass
class Model:
    """A model class or text encoder, as ComfyUI loads it from a checkpoint."""

    checkpoints: dict[str, Checkpoint]
    source: Load
    # Loads a GGUF file with ComfyUI-GGUF, and returns the name of what ComfyUI built.
    load_gguf: Callable[[Path], str]
    built_as: str
    # Gives the tensors of a safetensors file to ComfyUI's own loader.
    load_natively: Callable[[dict[str, torch.Tensor]], object]

    def scaled_faults(self, planned: list[dict[str, Any]]) -> Iterator[tuple[str, str]]:
        """For the tensors of a dry run to one of ComfyUI's own formats."""
        tensors = layer_tensors(planned)
        with without_values(), watched_loads() as loads:
            self.load_natively(tensors)
        yield from compare_scaled(self.source, largest(loads))

    def faults(self, path: Path) -> Iterator[tuple[str, str]]:
        with without_values(), watched_loads() as loads:
            try:
                built_as = self.load_gguf(path)
            except RuntimeError:
                # PyTorch's message does not say why a tensor does not fit.
                if loads and type(largest(loads).network) is type(self.source.network):
                    yield from compare(self.source, largest(loads))
                raise
        if built_as != self.built_as:
            yield f"ComfyUI takes it for {built_as}", ""
        else:
            yield from compare(self.source, largest(loads))


def largest(loads: list[Load]) -> Load:
    return max(loads, key=lambda load: len(load.tensors))


def meta_tensors(shapes: Shapes) -> dict[str, torch.Tensor]:
    return {name: torch.empty(shape, device="meta") for name, shape in shapes.items()}


def layer_tensors(planned: list[dict[str, Any]]) -> dict[str, torch.Tensor]:
    tensors = meta_tensors({entry["name"]: tuple(entry["shape"]) for entry in planned})
    for entry in planned:
        name, weight = entry["name"], tensors[entry["name"]]
        if entry["type"] == "I8":
            config, scale = b'{"format": "int8_tensorwise"}', weight[:, :1]
        elif entry["type"] == "W4A4-CONVROT":
            config, scale, weight = b'{"format": "convrot_w4a4"}', weight[:, 0], weight[:, ::2]
        else:
            continue
        tensors[name], tensors[name + "_scale"] = weight.to(torch.int8), scale
        blob = torch.tensor(list(config), dtype=torch.uint8)
        tensors[name.removesuffix("weight") + "comfy_quant"] = blob
    return tensors


@contextlib.contextmanager
def without_values() -> Iterator[None]:
    """Keeps models and the weights from files on the meta device. Tokenizers keep their bytes."""
    from_numpy, item, to = torch.from_numpy, torch.Tensor.item, torch.Tensor.to

    def on_meta(array: np.ndarray) -> torch.Tensor:
        return from_numpy(array) if array.dtype.kind == "i" else from_numpy(array).to("meta")

    def staying(tensor: torch.Tensor, *args: Any, **options: Any) -> torch.Tensor:
        return tensor if tensor.is_meta and args == ("cpu",) else to(tensor, *args, **options)

    with (
        torch.device("meta"),
        mock.patch.object(torch.Tensor, "to", staying),
        mock.patch.object(torch, "from_numpy", on_meta),
        mock.patch(
            "comfy.model_management.text_encoder_offload_device", lambda: torch.device("meta")
        ),
        mock.patch("comfy.model_management.text_encoder_initial_device", lambda *_: "meta"),
        mock.patch("comfy.model_management.module_size", lambda _: 1),
        # Noise schedules and a few constants are computed as a model is built.
        mock.patch("comfy.model_base.model_sampling"),
        mock.patch("comfy.model_base.CLIPEmbeddingNoiseAugmentation"),
        mock.patch("comfy.model_base.ImageConcatWithNoiseAugmentation"),
        mock.patch.object(torch.Tensor, "item", lambda value: 0 if value.is_meta else item(value)),
        mock.patch.object(torch, "std", lambda *_, **__: 0),
    ):
        yield


class ComfyUI:
    """To be made once ComfyUI has been started."""

    def __init__(self, gguf_nodes: ModuleType) -> None:
        self.gguf_nodes = gguf_nodes
        self.sd = importlib.import_module("comfy.sd")
        self.detection = importlib.import_module("comfy.model_detection")
        models = importlib.import_module("comfy.supported_models").models
        self.classes = {model.__name__: model for model in models}
        self.encoders = {member.name: member for member in self.sd.TEModel}

    def load_denoiser(self, path: Path) -> str:
        (patcher,) = self.gguf_nodes.UnetLoaderGGUF().load_unet(path.name)
        return type(patcher.model.model_config).__name__

    def denoiser(self, name: str, seed: denoisers.Seed) -> Model:
        model_class = self.classes[name]
        config = {"transformer": seed.declared} if seed.declared else None
        metadata = {"config": json.dumps(config)} if config else None
        with without_values():
            detected = self.detection.detect_unet_config(meta_tensors(seed.clues), "") or {}
            model_config = model_class({**detected, **seed.config, **model_class.unet_config})
            model_config.set_inference_dtype(torch.float32, None)
            network = model_config.get_model(meta_tensors(seed.beside)).diffusion_model
            shapes = shapes_of(network) | seed.beside
            spellings = {title: spell(shapes) for title, spell in seed.spellings.items()}
            with watched_loads() as loads:
                patcher = self.sd.load_diffusion_model_state_dict(
                    meta_tensors(spellings[""]), metadata=metadata
                )
        built_as = type(patcher.model.model_config).__name__ if patcher else "nothing"
        if built_as != name:
            raise ValueError(f"ComfyUI takes its own tensors for {built_as}")
        checkpoints = {title: Checkpoint(s, config=config) for title, s in spellings.items()}

        def load_natively(tensors: dict[str, torch.Tensor]) -> object:
            return self.sd.load_diffusion_model_state_dict(tensors, metadata=metadata)

        return Model(checkpoints, largest(loads), self.load_denoiser, built_as, load_natively)

    @contextlib.contextmanager
    def tokenizers_skipped(self, skipped: bool) -> Iterator[None]:
        """ComfyUI's own tokenizers are slow to load, and owe nothing to the file."""
        build = self.sd.CLIP.__init__

        def build_skipping(clip: Any, target: Any = None, **options: Any) -> None:
            if skipped and target:
                target.tokenizer = mock.Mock()
            build(clip, target, **options)

        with mock.patch.object(self.sd.CLIP, "__init__", build_skipping):
            yield

    def encoder(self, name: str, seed: encoders.Seed) -> Model:
        clip_type = self.sd.CLIPType[seed.clip_type.upper()]
        partners = [meta_tensors(seed.partner)] if seed.paired_as else []

        def load_source(tensors: dict[str, Any]) -> Any:
            with without_values(), self.tokenizers_skipped(True):
                return self.sd.load_text_encoder_state_dicts([*partners, tensors], None, clip_type)

        def load_gguf(path: Path) -> str:
            node = self.gguf_nodes.CLIPLoaderGGUF()
            (tensors,) = node.load_data([str(path)])
            kind = str(self.sd.detect_te_model(tensors))
            with self.tokenizers_skipped(not seed.tokenizer or bool(partners)):
                node.load_patcher([], clip_type, [*partners, tensors])
            return kind

        with (
            mock.patch.object(self.sd, "detect_te_model", lambda _: self.encoders[name]),
            watched_loads() as loads,
        ):
            wrapper = load_source(meta_tensors(seed.partner)).cond_stage_model
        if seed.paired_as:
            network = getattr(wrapper, seed.paired_as).transformer
        else:
            network = next(m.transformer for m in wrapper.modules() if hasattr(m, "transformer"))
        release = seed.release(shapes_of(network))
        kind = self.sd.detect_te_model(meta_tensors(release))
        if kind != self.encoders[name] and not partners:
            raise ValueError(f"ComfyUI takes its own tensors for {kind}")
        blobs = {seed.tokenizer: encoders.TOKENIZERS[seed.tokenizer]()} if seed.tokenizer else {}
        with watched_loads() as loads:
            load_source(meta_tensors(release | dict.fromkeys(blobs, (1,))))
        spellings = {"": release} | {
            title: spell(release) for title, spell in seed.spellings.items()
        }
        checkpoints = {title: Checkpoint(shapes, blobs) for title, shapes in spellings.items()}
        return Model(checkpoints, largest(loads), load_gguf, str(kind), load_source)
