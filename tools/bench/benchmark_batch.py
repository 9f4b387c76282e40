#!/usr/bin/env python3
"""Measures how a batch's cost grows with its jobs, and what hashing the source costs.

Every figure is a ratio of two commands that alternate in one run, in elapsed time and in processor
time. The cost of hashing needs --baseline, a togguf that does not hash, such as 0.1.0.
"""

import argparse
import json
import os
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import make_checkpoint
from benchmark import sample_of_size


@dataclass
class Cost:
    elapsed: float
    processor: float


def measure(command: Sequence[str | Path]) -> Cost:
    start = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status != 0:
        raise SystemExit(f"{command} failed")
    return Cost(time.perf_counter() - start, usage.ru_utime + usage.ru_stime)


def compare(label: str, base: Callable[[], Cost], other: Callable[[], Cost], rounds: int) -> None:
    """Prints the best cost of `other` over the best of `base`."""
    pairs = [(base(), other()) for _ in range(rounds)]
    first, second = (
        Cost(min(cost.elapsed for cost in costs), min(cost.processor for cost in costs))
        for costs in zip(*pairs, strict=True)
    )
    print(
        f"{label:<32} {first.elapsed:6.3f} s to {second.elapsed:6.3f} s"
        f"  {second.elapsed / first.elapsed:5.2f} x elapsed"
        f"  {second.processor / first.processor:5.2f} x processor time",
        flush=True,
    )


def write_models(folder: Path, count: int, shards: int) -> Path:
    """Tiny models side by side, so that the cost of each job is nearly all overhead."""
    folder.mkdir()
    for model in range(count):
        weight_map = {}
        for shard in range(shards):
            spec = make_checkpoint.Spec(f"blocks.{shard}.w.weight", "BF16", (64, 256))
            number = f"-{shard + 1:05}-of-{shards:05}" if shards > 1 else ""
            weight_map[spec.name] = f"{model}{number}.safetensors"
            make_checkpoint.write_checkpoint(folder / weight_map[spec.name], [spec])
        if shards > 1:
            index = folder / f"{model}.safetensors.index.json"
            index.write_text(json.dumps({"weight_map": weight_map}))
    return folder


def run_batch(program: Path, models: Path, options: list[str], afresh: bool) -> Cost:
    output = models.with_suffix(".out")
    if afresh:
        shutil.rmtree(output, ignore_errors=True)
    return measure([program, "batch", models, "-o", output, "-t", "q8_0", "--json", *options])


def measure_growth(program: Path, folder: Path, jobs: int, rounds: int) -> None:
    print(f"{10 * jobs} jobs against {jobs}")
    cases = [
        ("dry run", ["--dry-run"], True),
        ("first run", [], True),
        ("up to date", [], False),
        ("dry run, up to date", ["--dry-run"], False),
        ("--force", ["--force"], False),
    ]
    for kind, shards in (("files", 1), ("shards", 2)):
        few, many = (write_models(folder / f"{kind}{n}", n, shards) for n in (jobs, 10 * jobs))
        for label, options, afresh in cases:
            compare(
                f"  {kind}, {label}",
                partial(run_batch, program, few, options, afresh),
                partial(run_batch, program, many, options, afresh),
                rounds,
            )


def measure_hashing(
    program: Path, baseline: Path, folder: Path, gigabytes: float, rounds: int
) -> None:
    print(f"An int8 repack of {gigabytes} GB against the baseline's")
    specs = sample_of_size("int8", gigabytes)
    source = make_checkpoint.write_checkpoint(folder / "int8.safetensors", specs)
    output = folder / "int8.gguf"

    def convert(which: Path, threads: int) -> Cost:
        output.unlink(missing_ok=True)
        return measure([which, "convert", source, "-o", output, "-q", "-j", str(threads)])

    for threads in (1, 2):
        compare(
            f"  --threads {threads}",
            partial(convert, baseline, threads),
            partial(convert, program, threads),
            rounds,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", type=Path, default=Path(__file__).parents[2] / "build/togguf")
    parser.add_argument("--baseline", type=Path)
    parser.add_argument("--folder", type=Path, default=Path("/dev/shm"))
    parser.add_argument("--jobs", type=int, default=150, help="in the smaller batch; 0 for none")
    parser.add_argument("--gigabytes", type=float, default=1.0)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()

    with tempfile.TemporaryDirectory(dir=arguments.folder) as name:
        if arguments.jobs:
            measure_growth(arguments.program, Path(name), arguments.jobs, arguments.rounds)
        if arguments.baseline:
            # A few per cent are hard to see, so this takes more rounds.
            rounds = 4 * arguments.rounds
            measure_hashing(
                arguments.program, arguments.baseline, Path(name), arguments.gigabytes, rounds
            )


if __name__ == "__main__":
    main()
