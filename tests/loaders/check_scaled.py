#!/usr/bin/env python3
"""Converts generated checkpoints to ComfyUI's own formats, and runs each file through
its own nodes, on the CPU. Run this with a Python that has ComfyUI's requirements.

A file passes if some of its layers load quantized, no tensor is missing or unexpected, and its
output agrees with that of the source. Besides the cases of cases.py there is `whole`, an all-in-one
checkpoint of Flux with both text encoders.
"""

import argparse
import logging
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import cases
import safetensors.torch
import torch
from cases import Case
from check_comfyui import Runtime, cut_encoder, denoise, encode, watched_loading
from prepare import generate

# The largest relative RMS error of a forward pass. ComfyUI also rounds the inputs of int8 layers.
TOLERANCES = {"int8": 0.06, "int8-convrot": 0.06, "fp8": 0.15, "mxfp8": 0.15}
TOLERANCES |= {"w4a8-convrot": 0.25, "nvfp4": 0.3, "w4a4-convrot": 0.5}

WHOLE = replace(cases.FLUX, name="whole")
PARTS_OF_WHOLE = {
    "flux1": "model.diffusion_model.",
    "t5": "text_encoders.t5xxl.transformer.",
    "clip-l": "text_encoders.clip_l.transformer.",
}

# By the name of a network: its output, and how many of its layers are quantized.
Results = dict[str, tuple[torch.Tensor, int]]


def generate_whole(manifests: Path, folder: Path) -> None:
    tensors: dict[str, torch.Tensor] = {}
    for name, prefix in PARTS_OF_WHOLE.items():
        generate(cases.CASES[name], manifests, folder)
        part = safetensors.torch.load_file(cases.CASES[name].source(folder))
        tensors |= {prefix + key.removeprefix(prefix): tensor for key, tensor in part.items()}
    safetensors.torch.save_file(tensors, WHOLE.source(folder))


def count_quantized(network: torch.nn.Module) -> int:
    return sum(getattr(module, "layout_type", None) is not None for module in network.modules())


def run(runtime: Runtime, case: Case, path: Path) -> tuple[Results, set[str]]:
    """Also returns the tensors that didn't match the networks."""
    import comfy.model_management
    import comfy.sd

    comfy.model_management.unload_all_models()
    model: Any = None
    clip: Any = None
    with watched_loading() as faults:
        if case == WHOLE:
            with cut_encoder(cases.CASES["t5"], runtime.folder):
                model, clip, *_ = comfy.sd.load_checkpoint_guess_config(str(path), output_vae=False)
        elif case.clip_type:
            clip = runtime.load(case, path)
        else:
            model = runtime.load(case, path)
    results = {}
    if model:
        results["denoiser"] = denoise(case, model), count_quantized(model.model)
    if clip:
        results["text encoder"] = encode(clip), count_quantized(clip.cond_stage_model)
    return results, set(faults)


def convert(togguf: Path, source: Path, output: Path, type_name: str) -> Path:
    options = ["-t", type_name, "--text-encoder-type", type_name, "--verify", "--force", "-q"]
    subprocess.run([togguf, "convert", source, "-o", output, *options], check=True)
    return output


def check(runtime: Runtime, case: Case, arguments: argparse.Namespace) -> Iterator[bool]:
    source = case.source(runtime.folder)
    expected, usual_faults = run(runtime, case, source)
    if arguments.from_gguf:
        source = convert(arguments.togguf, source, case.gguf(runtime.folder, "Q8_0"), "q8_0")
    for type_name in arguments.types:
        output = runtime.folder / f"{case.name}-{type_name}.safetensors"
        results, faults = run(runtime, case, convert(arguments.togguf, source, output, type_name))
        output.unlink()
        faults -= usual_faults
        for network, (values, quantized) in results.items():
            error = float((values - expected[network][0]).norm() / expected[network][0].norm())
            passed = error <= TOLERANCES[type_name] and quantized > 0 and not faults
            print(
                f"{'ok' if passed else 'FAILED':6} {case.name:16} {network:12} {type_name:12}",
                f"{quantized:3} layers, error {error:.4f}",
                *sorted(faults)[:3],
                flush=True,
            )
            yield passed


@torch.inference_mode()
def main() -> int:
    known = {case.name: case for case in [*cases.CONVERTED, WHOLE]}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--togguf", type=Path, required=True, help="the program to convert with")
    parser.add_argument("--manifests", type=Path, required=True, help="the folder of tensor lists")
    parser.add_argument("--comfyui", type=Path, required=True, help="a checkout of ComfyUI")
    parser.add_argument("--extension", type=Path, required=True, help="one of ComfyUI-GGUF")
    parser.add_argument("--type", dest="types", action="append", choices=TOLERANCES)
    parser.add_argument("--from-gguf", action="store_true", help="convert to Q8_0 first")
    parser.add_argument("folder", type=Path, help="where the sources are kept")
    parser.add_argument("cases", nargs="+", choices=known, metavar="case")
    arguments = parser.parse_args()
    arguments.types = arguments.types or list(TOLERANCES)
    arguments.togguf = arguments.togguf.resolve()
    folder = arguments.folder.resolve()
    folder.mkdir(parents=True, exist_ok=True)
    logging.disable(logging.WARNING)
    runtime = Runtime(arguments.comfyui, arguments.extension, folder)

    passed: list[bool] = []
    for case in (known[name] for name in arguments.cases):
        if case == WHOLE:
            generate_whole(arguments.manifests, folder)
        else:
            generate(case, arguments.manifests, folder)
        passed += check(runtime, case, arguments)
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
