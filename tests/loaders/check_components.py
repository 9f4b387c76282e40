#!/usr/bin/env python3
"""Splits checkpoints with `--component each`, and runs the files in ComfyUI, on the CPU.

Each file is put in the folder that togguf names, and loaded by the node that togguf names. It
passes if no tensor is missing or unexpected and its output agrees with that of the all-in-one
checkpoint. Run this with a Python that has ComfyUI's requirements and diffusers.
"""

import argparse
import gc
import importlib
import json
import logging
import re
import shutil
import subprocess
import sys
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest import mock

import cases
import ml_dtypes
import numpy as np
import safetensors.torch
import sources
import torch
from check_comfyui import denoise, encode, start_comfyui, watched_loading
from sources import Tensor

# ComfyUI has T5's sizes built in, and knows it by its depth, so it is cut in width.
T5_SIZES = {"d_ff": 256, "num_heads": 4}
# The relative error that a file's type explains. A VAE is not changed at all.
TOLERANCES = {"Q8_0": 0.05, "FP8": 0.25, "F16": 0.005, "BF16": 0.02, "F32": 1e-6}


@dataclass(frozen=True)
class Split:
    source: str
    clip_type: str  # what the user chooses in the node of the text encoders
    options: tuple[str, ...] = ("-t", "q8_0")


SPLITS = {
    "flux1": Split("flux1-dev-all-in-one.safetensors", "flux"),
    "flux1-fp8": Split(
        "flux1-dev-all-in-one.safetensors", "flux", ("-t", "fp8", "--text-encoder-type", "fp8")
    ),
    "flux1-pipeline": Split("pipeline", "flux"),
    "sd1": Split("sd1.5.safetensors", "stable_diffusion"),
    "sd3": Split("sd3.5-medium.safetensors", "sd3"),
    "sdxl": Split("sdxl.safetensors", "sdxl"),
}


def cut_t5(name: str, tensor: Tensor) -> Tensor:
    inner = T5_SIZES["num_heads"] * 64
    layer = name.split(".")[-2]
    shapes = dict.fromkeys("qkv", (inner, 4096)) | {"o": (4096, inner)}
    shapes |= dict.fromkeys(["wi_0", "wi_1"], (T5_SIZES["d_ff"], 4096))
    shapes |= {"wo": (4096, T5_SIZES["d_ff"]), "relative_attention_bias": (32, inner // 64)}
    return Tensor(tensor.dtype, shapes.get(layer, tensor.shape))


def flux_encoders(manifests: Path) -> dict[str, Tensor]:
    tensors = sources.read_manifest(manifests / "flux1-dev-all-in-one.tsv")
    encoders = {name: t for name, t in tensors.items() if name.startswith("text_encoders.")}
    return {name: cut_t5(name, t) if "t5xxl" in name else t for name, t in encoders.items()}


def clip_g(encoders: dict[str, Tensor]) -> dict[str, Tensor]:
    """CLIP-L, made as wide and as deep as CLIP-G."""
    widths = {768: 1280, 3072: 5120}
    return {
        re.sub(r"layers\.\d+", f"layers.{block}", name.replace("clip_l", "clip_g")): Tensor(
            tensor.dtype, tuple(widths.get(extent, extent) for extent in tensor.shape)
        )
        for name, tensor in encoders.items()
        for block in range(32)
        if "clip_l" in name
    }


def write_checkpoint(manifests: Path, path: Path) -> None:
    tensors = sources.read_manifest(manifests / f"{path.stem}.tsv")
    encoders = flux_encoders(manifests)
    if path.stem.startswith("flux1"):
        denoiser = {name: t for name, t in tensors.items() if name.startswith("model.")}
        vae = {name: t for name, t in tensors.items() if name.startswith("vae.")}
        tensors = sources.cut(cases.FLUX, denoiser) | encoders | vae
    elif path.stem.startswith("sd3"):
        small = cases.Case("sd3", path.stem, {"joint_blocks": 8}, {1536: 512})
        tensors = sources.cut(small, tensors) | encoders | clip_g(encoders)
    with path.open("wb") as file:
        sources.write_header(file, tensors)
        for name, tensor in tensors.items():
            sources.write_values(file, name, tensor, 1.0)


def write_pipeline(checkpoint: Path, folder: Path) -> None:
    """The same weights in a pipeline's folders. The VAE gets diffusers' names, from diffusers."""
    utilities = importlib.import_module("diffusers.loaders.single_file_utils")
    tensors = safetensors.torch.load_file(checkpoint)

    def under(prefix: str, dtype: torch.dtype) -> dict[str, torch.Tensor]:
        chosen = {name: t for name, t in tensors.items() if name.startswith(prefix)}
        return {name.removeprefix(prefix): t.to(dtype) for name, t in chosen.items()}

    blocks = {f"{way}_block_types": [""] * 4 for way in ("down", "up")}
    parts = {
        "transformer": under("model.diffusion_model.", torch.bfloat16),
        "text_encoder": under("text_encoders.clip_l.transformer.", torch.float16),
        "text_encoder_2": under("text_encoders.t5xxl.transformer.", torch.bfloat16),
        "vae": utilities.convert_ldm_vae_checkpoint(under("vae.", torch.float32), blocks),
    }
    for name, part in parts.items():
        (folder / name).mkdir(parents=True)
        part = {key: tensor.contiguous() for key, tensor in part.items()}
        safetensors.torch.save_file(part, folder / name / "model.safetensors")
    (folder / "model_index.json").write_text("{}")


def decode(vae: Any) -> torch.Tensor:
    seeded = torch.Generator().manual_seed(1)
    return vae.decode(torch.randn(1, vae.latent_channels, 8, 8, generator=seeded)).float()


class Checker:
    def __init__(self, arguments: argparse.Namespace) -> None:
        self.folder: Path = arguments.folder.resolve()
        self.manifests: Path = arguments.manifests
        self.togguf: Path = arguments.togguf.resolve()
        self.home = self.folder / "ComfyUI"
        sys.path.insert(0, str(arguments.comfyui))
        importlib.import_module("comfy.cli_args").args.base_directory = str(self.home)
        own, extension = start_comfyui(arguments.comfyui, arguments.extension, self.home)
        self.nodes = own.NODE_CLASS_MAPPINGS | extension.NODE_CLASS_MAPPINGS
        self.titles = own.NODE_DISPLAY_NAME_MAPPINGS | {
            name: node.TITLE for name, node in extension.NODE_CLASS_MAPPINGS.items()
        }

    def prepare(self, split: Split) -> Path:
        """Returns the all-in-one checkpoint that has the weights of the split's source."""
        checkpoint = self.folder / (SPLITS["flux1"] if split.source == "pipeline" else split).source
        if not checkpoint.exists():
            write_checkpoint(self.manifests, checkpoint)
        if not (self.folder / split.source).exists():
            write_pipeline(checkpoint, self.folder / split.source)
        return checkpoint

    def install(self, split: Split) -> dict[str, list[dict[str, Any]]]:
        """Converts, moves each file to its folder, and returns the outputs by their node."""
        shutil.rmtree(self.home, ignore_errors=True)
        command = [
            str(self.togguf),
            "convert",
            str(self.folder / split.source),
            "--component",
            "each",
        ]
        command += [*split.options, "-o", f"{self.home}/", "--strict", "--json", "--brief"]
        document = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
        by_node = defaultdict(list)
        for output in document["outputs"]:
            (self.home / output["folder"]).mkdir(parents=True, exist_ok=True)
            shutil.move(output["path"], self.home / output["folder"])
            by_node[output["node"]].append(output)
        return by_node

    def load(self, name: str, files: list[str], split: Split) -> Any:
        """Gives the files to the node's menus, which must offer them."""
        node, left, arguments = self.nodes[name], list(files), {}
        for field, (choices, *_) in node.INPUT_TYPES()["required"].items():
            fixed = {"type": split.clip_type, "weight_dtype": "default"}
            arguments[field] = fixed.get(field) or left.pop(0)
            if arguments[field] not in choices:
                raise ValueError(f"{name} does not offer {arguments[field]} as {field}")
        if left:
            raise ValueError(f"{name} has no place for {left}")
        return getattr(node(), node.FUNCTION)(**arguments)[0]

    @torch.inference_mode()
    def check(self, name: str) -> bool:
        split = SPLITS[name]
        case = cases.CASES[name.split("-")[0]]
        runs = {"MODEL": lambda model: denoise(case, model), "CLIP": encode, "VAE": decode}
        # The whole UNet of SDXL is only loaded: twice over, it takes more memory than most have.
        models = importlib.import_module("comfy.sd").load_checkpoint_guess_config(
            str(self.prepare(split)), output_model=name != "sdxl"
        )
        expected = {kind: runs[kind](m) for kind, m in zip(runs, models[:3], strict=True) if m}
        del models
        passed = True
        for node, outputs in self.install(split).items():
            importlib.import_module("comfy.model_management").unload_all_models()
            gc.collect()
            with watched_loading() as faults:
                loaded = self.load(node, [Path(output["path"]).name for output in outputs], split)
            # ComfyUI saves this scalar with every encoder, and loads it into none.
            faults = [fault for fault in faults if fault != "unexpected logit_scale"]
            if self.titles[node] != outputs[0]["node_title"]:
                faults.append(f"its title is {self.titles[node]}")
            (kind,) = self.nodes[node].RETURN_TYPES
            result = "loaded only"
            if kind in expected:
                error = float((runs[kind](loaded) - expected[kind]).norm() / expected[kind].norm())
                result = f"error {error:.4f}"
                if not error <= max(TOLERANCES[output["type"]] for output in outputs):
                    faults.append("the error is more than its type explains")
            files = " ".join(f"{output['component']}-{output['type']}" for output in outputs)
            verdict = "FAILED" if faults else "ok"
            print(f"{name:15} {node:20} {files:32} {result:13} {verdict}", *faults[:5], flush=True)
            passed &= not faults
        return passed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--comfyui", type=Path, required=True, help="a checkout of ComfyUI")
    parser.add_argument("--extension", type=Path, required=True, help="one of ComfyUI-GGUF")
    parser.add_argument("--manifests", type=Path, required=True, help="the folder of tensor lists")
    parser.add_argument("--togguf", type=Path, required=True, help="the program to convert with")
    parser.add_argument("folder", type=Path, help="where the checkpoints are kept")
    parser.add_argument("cases", nargs="*", metavar="case", help=f"default: {' '.join(SPLITS)}")
    arguments = parser.parse_intermixed_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    logging.disable(logging.WARNING)
    sources.DTYPES["F8_E4M3"] = np.dtype(ml_dtypes.float8_e4m3fn)
    checker = Checker(arguments)
    t5 = importlib.import_module("comfy.text_encoders.t5").T5
    build = t5.__init__

    def build_cut(self: Any, config: dict[str, Any], *rest: Any) -> None:
        build(self, config | T5_SIZES, *rest)

    with mock.patch.object(t5, "__init__", build_cut):
        return 0 if all([checker.check(name) for name in arguments.cases or SPLITS]) else 1


if __name__ == "__main__":
    sys.exit(main())
