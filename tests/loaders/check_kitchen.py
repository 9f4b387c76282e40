#!/usr/bin/env python3
"""Puts togguf's layers to comfy-kitchen, the library with which ComfyUI runs them.

For each format, comfy-kitchen must decode a file to what togguf's own reader gives, with importance
and without. Its product with some inputs must agree with the source's, and togguf's error must be
within a share of that of comfy-kitchen's own quantizer.
"""

import argparse
import json
import struct
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from comfy_kitchen.tensor import QuantizedTensor, get_layout_class

Tensors = dict[str, torch.Tensor]
GROUPED = "AsymW4A8Int8Layout"
# By type: its name in a file, its layout with options, and togguf's most error as a share.
FORMATS: dict[str, tuple[str, str, dict[str, Any], float]] = {
    "w6a8-convrot": ("w6a8_int8", GROUPED, {"bits": 6}, 1),
    "w5a8-convrot": ("w5a8_int8", GROUPED, {"bits": 5}, 1),
    "w4a8-convrot": ("asym_w4a8_int8", GROUPED, {"bits": 4}, 0.985),
    "w3a8-convrot": ("w3a8_int8", GROUPED, {"bits": 3}, 1),
    "w4a4-convrot": ("convrot_w4a4", "TensorCoreConvRotW4A4Layout", {}, 0.8),
    "nvfp4": ("nvfp4", "TensorCoreNVFP4Layout", {}, 0.92),
    "mxfp8": ("mxfp8", "TensorCoreMXFP8Layout", {}, 1.000001),
}
# Whole tiles of scales, and partial ones with a rotation group of 64.
SHAPES = {"blocks.0.proj.": (256, 3072), "blocks.1.proj.": (160, 1344)}


def load_layer(tensors: Tensors, stem: str, type_name: str) -> QuantizedTensor:
    """From the tensors that ComfyUI reads, in the types in which it takes them."""
    name, layout, _, _ = FORMATS[type_name]
    own = {key.removeprefix(stem): t for key, t in tensors.items() if key.startswith(stem)}
    config = json.loads(own["comfy_quant"].numpy().tobytes())
    assert config["format"] == name, config
    parameters = {key: value for key, value in config.items() if key.endswith("size")}
    if layout == GROUPED:
        parameters |= {"scale": own["weight_s_rel"], "s_channel": own["weight_s_channel"]}
        parameters["codebook"] = own.get("weight_codebook")
    elif name == "nvfp4":
        parameters |= {"scale": own["weight_scale_2"], "block_scale": own["weight_scale"]}
    elif name == "mxfp8":
        parameters["scale"] = own["weight_scale"].view(torch.float8_e8m0fnu)
    else:
        parameters["scale"] = own["weight_scale"]
    kind = get_layout_class(layout).Params
    params = kind(**parameters, orig_dtype=torch.float32, orig_shape=SHAPES[stem])
    return QuantizedTensor(own["weight"], layout, params)


def error(found: torch.Tensor, right: torch.Tensor) -> float:
    return float((found - right).norm() / right.norm())


def save_inputs(folder: Path) -> Tensors:
    torch.manual_seed(0)
    heavy_tailed = torch.distributions.StudentT(6)
    weights = {stem + "weight": 0.02 * heavy_tailed.sample(shape) for stem, shape in SHAPES.items()}
    safetensors.torch.save_file(weights, folder / "source.safetensors")
    content = struct.pack("<i", len(weights))
    for name, weight in weights.items():
        content += struct.pack(f"<i{len(name)}sii", len(name), name.encode(), 1, weight.shape[1])
        content += (1.5 * torch.randn(weight.shape[1])).exp().numpy().tobytes()
    (folder / "imatrix.dat").write_bytes(content)
    return weights


def convert(togguf: Path, source: Path, output: Path, *options: str | Path) -> Tensors:
    command: list[str | Path] = [togguf, "convert", source, "-o", output, "--arch", "generic"]
    subprocess.run([*command, "-fq", "--verify", *options], check=True)
    return safetensors.torch.load(output.read_bytes())


def check(togguf: Path, folder: Path, weights: Tensors, type_name: str) -> Iterator[bool]:
    _, layout, options, share = FORMATS[type_name]
    source, file = folder / "source.safetensors", folder / "layers.safetensors"
    for imatrix in ["none"] if type_name == "mxfp8" else ["none", str(folder / "imatrix.dat")]:
        stored = convert(togguf, source, file, "-t", type_name, "--imatrix", imatrix)
        read = convert(togguf, file, folder / "floats.safetensors", "-t", "f32")
        for stem in SHAPES:
            layer, weight = load_layer(stored, stem, type_name), weights[stem + "weight"]
            group = getattr(layer.params, "convrot_groupsize", None)
            rotation = {"convrot_groupsize": group} if group else {}
            theirs = QuantizedTensor.from_float(weight, layout, **options, **rotation).dequantize()
            differs = error(layer.dequantize(), read[stem + "weight"])
            ratio = error(layer.dequantize(), weight) / error(theirs, weight)
            x = torch.randn(32, weight.shape[1])
            product = error(torch.nn.functional.linear(x, layer), x @ weight.T)
            passed = differs < 1e-6 and product < 0.3 and (ratio <= share or imatrix != "none")
            print(
                f"{'ok' if passed else 'FAILED':6} {type_name:12} {Path(imatrix).name:11} {stem}",
                f"reads within {differs:.0e}, error {ratio:.3f} of theirs, product {product:.3f}",
            )
            yield passed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--togguf", type=Path, required=True, help="the program to convert with")
    togguf = parser.parse_args().togguf
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        weights = save_inputs(folder)
        passed = [ok for name in FORMATS for ok in check(togguf, folder, weights, name)]
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
