#!/usr/bin/env python3
"""Runs a small random ACE-Step 1.5 in ComfyUI, from its checkpoint and from togguf's files.

The checkpoint is an all-in-one file, made from ComfyUI's own classes. The DiT and the two text
encoders are converted from it with --runtime comfyui, and loaded through ComfyUI-GGUF's nodes. Run
this with a Python that has ComfyUI's requirements.
"""

import argparse
import contextlib
import importlib
import logging
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

import torch
from check_comfyui import start_comfyui, watched_loading
from safetensors.torch import save_file

Tensors = dict[str, torch.Tensor]

# The largest relative error of an output, for each type.
TOLERANCES = {"auto": 0.01, "q8_0": 0.05, "q4_k_m": 0.3}
PREFIXES = {
    "denoiser": "model.diffusion_model.",
    "text-encoder:qwen3_06b": "text_encoders.qwen3_06b.transformer.",
    "text-encoder:qwen3_2b": "text_encoders.qwen3_2b.transformer.",
}
# togguf knows the LM by the size of its vocabulary, so only the text encoder's is cut.
LANGUAGE_MODELS = {"Qwen3_06B_ACE15": {"vocab_size": 256}, "Qwen3_2B_ACE15_lm": {}}
CUT_DIT = {"num_lyric_layers": 1, "num_timbre_layers": 1, "num_tokenizer_layers": 1}


@contextlib.contextmanager
def cut_models() -> Iterator[None]:
    """Replaces the sizes that are built into ComfyUI."""
    llama = importlib.import_module("comfy.text_encoders.llama")
    supported = importlib.import_module("comfy.supported_models")
    with contextlib.ExitStack() as stack:
        stack.enter_context(mock.patch.object(supported.ACEStep15, "unet_extra_config", CUT_DIT))
        for name, sizes in LANGUAGE_MODELS.items():
            config = getattr(llama, f"{name}_Config")
            cut = partial(config, num_hidden_layers=1, intermediate_size=256, **sizes)
            stack.enter_context(mock.patch.object(llama, f"{name}_Config", cut))
        yield


def random_weights(network: torch.nn.Module) -> Tensors:
    def draw(name: str, shape: torch.Size) -> torch.Tensor:
        values = torch.randn(shape, dtype=torch.bfloat16)
        return 1 + values / 8 if "norm" in name else values.div_(shape[1:].numel() ** 0.5 * 2)

    return {name: draw(name, tensor.shape) for name, tensor in network.state_dict().items()}


def make_parts() -> list[Tensors]:
    """In the order of PREFIXES."""
    layers = importlib.import_module("comfy.ops").disable_weight_init
    llama = importlib.import_module("comfy.text_encoders.llama")
    dit = importlib.import_module("comfy.ldm.ace.ace_step15").AceStepConditionGenerationModel
    sizes = {"num_dit_layers": 2, "hidden_size": 1024, "num_heads": 8, "intermediate_size": 256}
    networks = [dit(**CUT_DIT, **sizes, encoder_intermediate_size=256, operations=layers)]
    networks += [getattr(llama, name)({}, None, "meta", layers) for name in LANGUAGE_MODELS]
    return [random_weights(network) for network in networks]


def denoise(patcher: Any) -> torch.Tensor:
    """With the LM's codes, with reference audio in their place, and with no prompt."""
    draw = partial(torch.randn, generator=torch.Generator().manual_seed(1))
    inputs = draw(1, 64, 10), torch.tensor([0.5]), draw(1, 4, 1024), draw(1, 4, 1024)
    step = partial(patcher.model.diffusion_model, *inputs, refer_audio=draw(1, 64, 10))
    coded = partial(step, audio_codes=torch.tensor([[[7], [4000]]]))
    return torch.cat([coded(), step(), coded(replace_with_null_embeds=True)])


def encode(clip: Any) -> dict[str, torch.Tensor]:
    tokens = torch.tensor([[5, 9, 200, 31]])
    encoder = clip.cond_stage_model.qwen3_06b.transformer
    lm = clip.cond_stage_model.qwen3_2b.transformer

    def run(network: Any) -> torch.Tensor:
        embeds = network.get_input_embeddings()(tokens, out_dtype=torch.float32)
        return network(None, embeds=embeds, dtype=torch.float32)[0]

    return {"text encoder": run(encoder), "LM": lm.logits(run(lm))}


def convert(togguf: Path, source: Path, component: str, type_name: str) -> str:
    output = source.with_name(f"{component.split(':')[-1]}-{type_name}.gguf")
    options = ["--runtime", "comfyui", "--component", component, "-t", type_name, "--verify"]
    subprocess.run([togguf, "convert", source, "-o", output, "-q", *options], check=True)
    return output.name


def check(togguf: Path, gguf_nodes: Any, folder: Path) -> bool:
    sd = importlib.import_module("comfy.sd")
    parts, source = make_parts(), folder / "all-in-one.safetensors"
    pairs = zip(PREFIXES.values(), parts, strict=True)
    save_file({prefix + name: t for prefix, part in pairs for name, t in part.items()}, source)
    expected = encode(sd.load_text_encoder_state_dicts(parts[1:], None, sd.CLIPType.ACE))
    expected["DiT"] = denoise(sd.load_diffusion_model_state_dict(parts[0]))

    passed = True
    for type_name, tolerance in TOLERANCES.items():
        dit, *encoders = (convert(togguf, source, part, type_name) for part in PREFIXES)
        with watched_loading() as faults:
            (clip,) = gguf_nodes.DualCLIPLoaderGGUF().load_clip(*encoders, "ace")
            (patcher,) = gguf_nodes.UnetLoaderGGUF().load_unet(dit)
        for name, output in (encode(clip) | {"DiT": denoise(patcher)}).items():
            error = float((output - expected[name]).norm() / expected[name].norm())
            passed &= error <= tolerance and not faults
            print(f"{name:12} {type_name:6} {error:.2%}", *faults, flush=True)
    return passed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--togguf", type=Path, required=True, help="the program to convert with")
    parser.add_argument("--comfyui", type=Path, required=True, help="a checkout of ComfyUI")
    parser.add_argument("--extension", type=Path, required=True, help="one of ComfyUI-GGUF")
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    torch.manual_seed(0)
    with tempfile.TemporaryDirectory() as folder:
        _, gguf_nodes = start_comfyui(arguments.comfyui, arguments.extension, Path(folder))
        with cut_models(), torch.inference_mode():
            passed = check(arguments.togguf.resolve(), gguf_nodes, Path(folder))
    print("passed" if passed else "FAILED")
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
