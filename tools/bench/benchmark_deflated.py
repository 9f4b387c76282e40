#!/usr/bin/env python3
"""Compares the processor time to convert a deflated PyTorch file and one a tenth its size.

Each layer is AWQ, so every chunk reads three storages: codes, scales and offsets. The time should
grow in proportion to the size, whether the layers get larger or more numerous. Needs
tests/requirements.txt.
"""

import argparse
import resource
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "tests/e2e/support"))

import containers
import layers

COLUMNS = 4096
# The number of layers and their rows, in the small file and in the large one.
CASES = {"larger layers": ((2, 512), (2, 5120)), "more layers": ((2, 512), (20, 512))}


def save_model(path: Path, count: int, rows: int) -> Path:
    tensors: dict[str, object] = {}
    for block in range(count):
        tensors |= layers.layer("awq", (rows, COLUMNS), f"blocks.{block}.proj.", block)[0]
    containers.save_torch(path, containers.state_dict(tensors), compression=zipfile.ZIP_DEFLATED)
    return path


def processor_seconds(program: Path, source: Path, threads: int) -> float:
    output = source.with_suffix(".gguf")
    options = ["-t", "q8_0", "-j", str(threads), "--force"]
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run(
        [program, "convert", source, "-o", output, *options], check=True, capture_output=True
    )
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", type=Path, default=Path(__file__).parents[2] / "build/togguf")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=3, help="the least time of these counts")
    options = parser.parse_args()
    print("| Growth | Small | Large | Ratio |\n|---|---|---|---|")
    for title, sizes in CASES.items():
        seconds, cells = [], []
        for count, rows in sizes:
            with tempfile.TemporaryDirectory() as folder:
                source = save_model(Path(folder) / "model.pt", count, rows)
                runs = range(options.rounds)
                seconds.append(
                    min(processor_seconds(options.program, source, options.threads) for _ in runs)
                )
                cells.append(f"{source.stat().st_size / 1e6:.1f} MB in {seconds[-1]:.3f} s")
        print(f"| {title} | {' | '.join(cells)} | {seconds[1] / seconds[0]:.1f} |", flush=True)


if __name__ == "__main__":
    main()
