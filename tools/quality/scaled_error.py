#!/usr/bin/env python3
"""Compares the error of togguf's int8, int8-convrot and fp8 with convert_to_quant's simple mode.

Both convert one checkpoint whose tensors keep their names, such as google/flan-t5-base. The error
is the relative RMSE over the layers that both quantize, decoded by NumPy. Run this with a Python
that has convert_to_quant. It fails if togguf's error is higher, or no lower under --effort best.
"""

import argparse
import contextlib
import io
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import convert_to_quant
import numpy as np
import safetensors.torch
import torch
from convert_to_quant.utils.convrot import build_hadamard

ROWS = {"int8": True, "scaling_mode": "row"}
THEIR_OPTIONS = {
    "int8": ROWS,
    "int8-convrot": ROWS | {"convrot": True, "convrot_group_size": 256},
    "fp8": {},
}
# The two add up a rotation, and divide by a scale, with different roundings.
SAME_WITHIN = 1e-5


def squared_errors(path: Path, source: dict[str, torch.Tensor]) -> dict[str, float]:
    tensors, errors = safetensors.torch.load_file(path), {}
    for layer in (name.removesuffix(".comfy_quant") for name in tensors if "comfy_quant" in name):
        config = json.loads(tensors[f"{layer}.comfy_quant"].numpy().tobytes())
        name = f"{layer}.weight"
        values = tensors[name].double().numpy() * tensors[f"{name}_scale"].numpy()
        if group := config.get("convrot_groupsize"):
            rotated = values.reshape(-1, group) @ build_hadamard(group).double().numpy()
            values = rotated.reshape(values.shape)
        errors[name] = float(np.sum((values - source[name].double().numpy()) ** 2))
    return errors


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path, help="a safetensors file")
    parser.add_argument("--program", type=Path, default=Path(__file__).parents[2] / "build/togguf")
    arguments = parser.parse_args()
    source, passed = safetensors.torch.load_file(arguments.source), True

    for type_name, options in THEIR_OPTIONS.items():
        with tempfile.TemporaryDirectory() as folder:
            output, errors = Path(folder) / "output.safetensors", []
            for effort in "normal", "best":
                command = [arguments.program, "convert", arguments.source, "-o", output, "-fq"]
                subprocess.run([*command, "-t", type_name, "--effort", effort], check=True)
                errors.append(squared_errors(output, source))
            # It is given only those layers, since it takes long over the others.
            layers = Path(folder) / "layers.safetensors"
            safetensors.torch.save_file({name: source[name] for name in errors[0]}, layers)
            with contextlib.redirect_stdout(io.StringIO()):
                convert_to_quant.quantize(
                    input=str(layers),
                    output=str(output),
                    comfy_quant=True,
                    simple=True,
                    optimizer="adamw",
                    device="cpu",
                    calib_samples=64,
                    **options,
                )
            errors.append(squared_errors(output, source))
        norm = sum(float(source[name].double().square().sum()) for name in errors[-1])
        normal, best, theirs = ((sum(e[name] for name in errors[-1]) / norm) ** 0.5 for e in errors)
        print(
            f"{type_name:12} {len(errors[-1])} layers: convert_to_quant {theirs:.5%},",
            f"togguf {normal:.5%}, with --effort best {best:.5%}",
        )
        passed &= normal <= theirs * (1 + SAME_WITHIN) and best < theirs
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
