#!/usr/bin/env python3
"""Loads each prepared GGUF file through ComfyUI-GGUF's nodes and runs it in ComfyUI, on the CPU.

A file passes if no tensor is missing or unexpected and its output agrees with that of the source,
which ComfyUI's own nodes load. Run this with a Python that has ComfyUI's requirements.
"""

import argparse
import contextlib
import gc
import importlib
import importlib.util
import logging
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any
from unittest import mock

import cases
import safetensors
import torch
from cases import Case, Outcome

# ComfyUI recognises these encoders by a tensor of their last block, which a cut model lacks.
LAST_BLOCKS = {
    "t5": ("block.0.", "block.23."),
    "umt5": ("block.0.", "block.23."),
    "mistral": ("layers.0.", "layers.39."),
    "gemma3": ("layers.0.", "layers.47."),
}
# Linear layers that ComfyUI builds, and that published encoders don't have.
ALWAYS_MISSING = {"text_projection.weight"}
# Tensors that the tokenizer takes and that ComfyUI also offers to the model.
ALWAYS_UNEXPECTED = {"spiece_model", "tekken_model"}


def start_comfyui(comfyui: Path, extension: Path, folder: Path) -> tuple[ModuleType, ModuleType]:
    """Imports both checkouts, without a server, and returns their modules of nodes."""
    sys.path.insert(0, str(comfyui))
    importlib.import_module("comfy.cli_args").args.cpu = True
    for kind in ("diffusion_models", "text_encoders"):
        importlib.import_module("folder_paths").add_model_folder_path(kind, str(folder))
    spec = importlib.util.spec_from_file_location("comfyui_gguf", extension / "__init__.py")
    if spec is None:
        sys.exit(f"{extension} is not a checkout of ComfyUI-GGUF")
    sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    return importlib.import_module("nodes"), importlib.import_module("comfyui_gguf.nodes")


@contextlib.contextmanager
def watched_loading() -> Iterator[list[str]]:
    """Collects the tensors that PyTorch finds missing or unexpected. ComfyUI only logs them."""
    faults: list[str] = []
    load = torch.nn.Module.load_state_dict

    def watched(*args: Any, **kwargs: Any) -> Any:
        result = load(*args, **kwargs)
        faults.extend(f"missing {n}" for n in result.missing_keys if n not in ALWAYS_MISSING)
        faults.extend(
            f"unexpected {n}" for n in result.unexpected_keys if n not in ALWAYS_UNEXPECTED
        )
        return result

    with mock.patch.object(torch.nn.Module, "load_state_dict", watched):
        yield faults


def encoder_sizes(source: Path) -> dict[str, int]:
    """The sizes of a cut text encoder, by their names in ComfyUI's configurations."""
    with safetensors.safe_open(source, "pt") as file:
        names = file.keys()
        shapes = {name: file.get_slice(name).get_shape() for name in names}
    pattern = re.compile(r"(?:model\.layers|encoder\.block)\.(\d+)\.")
    depth = len({match[1] for name in shapes if (match := pattern.match(name))})
    if "shared.weight" in shapes:
        return {"num_layers": depth}
    if "model.embed_tokens.weight" in shapes:
        return {
            "num_hidden_layers": depth,
            "vocab_size": shapes["model.embed_tokens.weight"][0],
            "intermediate_size": shapes["model.layers.0.mlp.up_proj.weight"][0],
        }
    return {}


@contextlib.contextmanager
def cut_encoder(case: Case, folder: Path) -> Iterator[None]:
    """Has ComfyUI build a text encoder at the size of the case; it has the full sizes built in."""
    import comfy.sd
    import comfy.sd1_clip
    from comfy.text_encoders.llama import GEMMA3_VISION_CONFIG

    sizes = encoder_sizes(case.source(folder))
    build, detect = comfy.sd1_clip.SDClipModel.__init__, comfy.sd.detect_te_model
    first, last = LAST_BLOCKS.get(case.name, ("", ""))
    detect_t5 = comfy.sd.t5xxl_detect

    def build_cut(self: Any, *args: Any, **options: Any) -> None:
        if full := options.get("model_class"):
            options["model_class"] = lambda config, *rest: full(config | sizes, *rest)
        if isinstance(options.get("layer"), list):  # the blocks whose inputs make the embedding
            options["layer"] = list(range(len(options["layer"])))
        build(self, *args, **options)

    def deepened(tensors: dict[str, Any]) -> dict[str, Any]:
        return tensors | {name.replace(first, last): t for name, t in tensors.items()}

    def detect_cut(tensors: dict[str, Any]) -> Any:
        deep = deepened(tensors)
        if case.name == "gemma3":  # without a value projection in block 5 it would be Gemma 4
            deep["model.layers.5.self_attn.v_proj.weight"] = None
        return detect(deep)

    with (
        mock.patch.object(comfy.sd1_clip.SDClipModel, "__init__", build_cut),
        mock.patch.dict(GEMMA3_VISION_CONFIG, num_hidden_layers=sizes.get("num_hidden_layers")),
        mock.patch.object(comfy.sd, "detect_te_model", detect_cut),
        mock.patch.object(comfy.sd, "t5xxl_detect", lambda files: detect_t5(map(deepened, files))),
    ):
        yield


@contextlib.contextmanager
def cut_denoiser(case: Case) -> Iterator[None]:
    import comfy.model_detection

    detect = comfy.model_detection.detect_unet_config

    def detect_cut(*args: Any, **kwargs: Any) -> Any:
        config = detect(*args, **kwargs)
        return config and config | dict(case.counts)

    with mock.patch.object(comfy.model_detection, "detect_unet_config", detect_cut):
        yield


def denoise(case: Case, model: Any) -> torch.Tensor:
    """Takes one sampling step and returns what the network itself predicted."""
    import comfy.sample

    outputs = []
    network = model.model.diffusion_model
    network.register_forward_hook(lambda _module, _inputs, output: outputs.append(output))
    seeded = torch.Generator().manual_seed(1)
    text = torch.randn(1, 16, case.context, generator=seeded)
    extras = {
        "pooled_output": torch.randn(1, case.pooled, generator=seeded),
        "attention_mask": torch.ones(1, 16, dtype=torch.int64),
        "conditioning_llama3": torch.randn(1, 32, 16, 4096, generator=seeded),
        "t5xxl_ids": torch.arange(16),
        "t5xxl_weights": torch.ones(16),
    }
    latent = comfy.sample.fix_empty_latent_channels(model, torch.zeros(1, 4, 8, 8))
    noise = torch.randn(latent.shape, generator=seeded)
    prompt = [[text, extras]]
    comfy.sample.sample(
        model, noise, 1, 1.0, "euler", "simple", prompt, prompt, latent, disable_pbar=True
    )
    return torch.cat([part.flatten() for part in outputs[0]]).float()


def encode(clip: Any) -> torch.Tensor:
    # Padding to hundreds of tokens only costs time.
    clip.tokenizer.min_length = 1
    for name in ("t5xxl", "umt5xxl"):
        clip.set_tokenizer_option(f"{name}_min_length", 1)
    # The layer that a pipeline asks for may be one that was cut.
    clip.clip_layer(-1)
    return clip.encode_from_tokens(clip.tokenize(cases.PROMPT)).float()


class Runtime:
    def __init__(self, comfyui: Path, extension: Path, folder: Path) -> None:
        self.folder = folder
        self.nodes, self.gguf_nodes = start_comfyui(comfyui, extension, folder)

    def load(self, case: Case, path: Path) -> Any:
        is_gguf = path.suffix == ".gguf"
        if case.clip_type:
            loader = self.gguf_nodes.CLIPLoaderGGUF() if is_gguf else self.nodes.CLIPLoader()
            with cut_encoder(case, self.folder):
                return loader.load_clip(path.name, case.clip_type)[0]
        with cut_denoiser(case):
            if is_gguf:
                return self.gguf_nodes.UnetLoaderGGUF().load_unet(path.name)[0]
            return self.nodes.UNETLoader().load_unet(path.name, "default")[0]

    def run(self, case: Case, path: Path) -> tuple[torch.Tensor, list[str]]:
        """Returns the output of a forward pass, and the tensors that didn't match the model."""
        importlib.import_module("comfy.model_management").unload_all_models()
        gc.collect()
        with watched_loading() as faults:
            model = self.load(case, path)
        output = encode(model) if case.clip_type else denoise(case, model)
        return output, faults

    @torch.inference_mode()
    def check(self, case: Case) -> list[Outcome]:
        expected, _ = self.run(case, case.source(self.folder))
        outcomes = []
        for type_name in cases.TOLERANCES:
            output, faults = self.run(case, case.gguf(self.folder, type_name))
            error = float((output - expected).norm() / expected.norm())
            outcomes.append(Outcome(type_name, faults, error))
        return outcomes


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--comfyui", type=Path, required=True, help="a checkout of ComfyUI")
    parser.add_argument("--extension", type=Path, required=True, help="one of ComfyUI-GGUF")
    cases.add_arguments(parser)
    arguments = parser.parse_intermixed_args()
    chosen = [case for case in cases.chosen(parser, arguments.cases) if case in cases.CONVERTED]
    logging.disable(logging.WARNING)
    runtime = Runtime(arguments.comfyui, arguments.extension, arguments.folder.resolve())
    return cases.run_all(chosen, runtime.check)


if __name__ == "__main__":
    sys.exit(main())
