#!/usr/bin/env python3
"""Converts an int8 checkpoint made by convert_to_quant and compares it with that tool's reading.

The expected values come from convert_to_quant's own dequantizer and rotation. The converted file is
read by gguf-py.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import gguf
import safetensors.torch
import torch
from convert_to_quant.comfy.quant_ops import TensorWiseINT8Layout
from convert_to_quant.utils.convrot import build_hadamard, rotate_weight

# The largest relative RMS error of a tensor. Q8_0 keeps the codes and rounds only the scales to
# f16, unless a rotation is undone, after which the values are quantized anew.
LIMITS = {"F32": 1e-6, "BF16": 2**-8, "Q8_0": 2**-10}
REQUANTIZED_LIMIT = 0.01


def dequantize(tensors: dict[str, torch.Tensor], layer: str) -> tuple[torch.Tensor, bool]:
    """Returns a layer's true weight, and whether it was stored rotated."""
    weight = TensorWiseINT8Layout.dequantize(
        tensors[f"{layer}.weight"], tensors[f"{layer}.weight_scale"], orig_dtype=torch.float32
    )
    settings = json.loads(tensors[f"{layer}.comfy_quant"].numpy().tobytes())
    if not settings.get("convrot"):
        return weight, False
    group = settings["convrot_groupsize"]
    return rotate_weight(weight, build_hadamard(group).T, group), True


def compare(tensors: dict[str, torch.Tensor], path: Path, type_name: str) -> bool:
    errors, passed = [], True
    for stored in gguf.GGUFReader(path).tensors:
        if tensors[stored.name].dtype != torch.int8:
            continue
        expected, rotated = dequantize(tensors, stored.name.removesuffix(".weight"))
        values = torch.tensor(gguf.dequantize(stored.data, stored.tensor_type))
        errors.append(float((values - expected).norm() / expected.norm()))
        limit = REQUANTIZED_LIMIT if rotated and type_name == "Q8_0" else LIMITS[type_name]
        if not errors[-1] <= limit:
            print(f"    {stored.name}: the error {errors[-1]:.2e} is over {limit:.2e}")
            passed = False
    print(f"{type_name:5} {len(errors)} int8 tensors, largest error {max(errors):.2e}")
    return passed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path, help="a checkpoint whose tensors keep their names")
    parser.add_argument("--togguf", type=Path, required=True, help="the program to convert with")
    arguments = parser.parse_args()
    tensors = safetensors.torch.load_file(arguments.source)

    passed = True
    for type_name in LIMITS:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / "converted.gguf"
            command = [arguments.togguf.resolve(), "convert", arguments.source, "-o", path]
            subprocess.run([*command, "--type", type_name, "-q"], check=True)
            passed &= compare(tensors, path, type_name)
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
