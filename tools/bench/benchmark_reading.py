"""Measures how reading scales: time against the number of tensors, and memory for each format.

Its one argument, if any, is a folder for its files. It needs GNU time and tests/requirements.txt.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "tests/e2e/support"))

from containers import dense, save_gguf, save_torch
from layers import layer
from support import PROGRAM, save_safetensors, weights

FORMATS = ["int8-tiles", "e4m3-rows", "mxfp8", "nvfp4", "w4a4", "w4a8", "w6a8", "awq", "nf4-nested"]


def convert(source: Path) -> tuple[float, float]:
    """Seconds of processor time, which other programs disturb least, and peak memory in MiB."""
    output = source.with_name("out.gguf")
    command = [*PROGRAM, "convert", source, "-o", output, "-t", "bf16", "-j", "2", "-f", "-q"]
    result = subprocess.run(
        ["time", "-f", "%U %S %M", *command], capture_output=True, text=True, check=True
    )
    user, system, kibibytes = map(float, result.stderr.splitlines()[-1].split())
    return user + system, kibibytes / 1024


def many_floats(count: int) -> dict[str, object]:
    return dict.fromkeys((f"blocks.{i}.proj.weight" for i in range(count)), weights(0, 2, 32))


def many_int8(count: int) -> dict[str, object]:
    one_layer = layer("int8-regular", (2, 32), "")[0]
    layers = range(count // len(one_layer))
    return {f"blocks.{i}.proj.{name}": one_layer[name] for i in layers for name in one_layer}


def many_storages(count: int) -> dict[str, object]:
    return {name: dense(str(i), v) for i, (name, v) in enumerate(many_floats(count).items())}


def main(folder: Path) -> None:
    source = folder / "source"
    print("| Input | 5,000 tensors | 50,000 tensors | Ratio |\n|---|---|---|---|")
    for title, save, make in [
        ("safetensors, floats", save_safetensors, many_floats),
        ("safetensors, int8 with configs", save_safetensors, many_int8),
        ("GGUF", save_gguf, many_floats),
        ("PyTorch", save_torch, many_storages),
    ]:
        paths = [save(folder / str(count), make(count)) for count in (5000, 50_000)]
        few, many = (min(convert(path) for _ in range(2)) for path in paths)
        cells = " | ".join(f"{seconds:.2f} s, {memory:.0f} MiB" for seconds, memory in (few, many))
        print(f"| {title} | {cells} | {many[0] / few[0]:.1f} |", flush=True)

    print("\n| Format, 4096 x 4096 | Peak memory |\n|---|---|")
    for kind in FORMATS:
        memory = convert(save_safetensors(source, layer(kind, (4096, 4096))[0]))[1]
        print(f"| {kind} | {memory:.1f} MiB |", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(dir=sys.argv[1] if sys.argv[1:] else None) as scratch:
        main(Path(scratch))
