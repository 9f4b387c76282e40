#!/usr/bin/env python3
"""Times a conversion of BF16 to Q8_0 with a LoRA on every layer, beside the same one without it.

The model is benchmark.py's sample, or the first block of each stack of a manifest. Meant for tmpfs;
needs Linux and GNU time.
"""

import argparse
import tempfile
from collections.abc import Iterator
from pathlib import Path

import make_checkpoint
from benchmark import Bench, Measure, sample_of_size
from make_checkpoint import Spec


def lora_for(specs: list[Spec], rank: int) -> Iterator[Spec]:
    """A LoRA on every matrix and kernel of a model."""
    for spec in specs:
        if spec.name.endswith(".weight") and len(spec.shape) > 1:
            layer = spec.name.removesuffix(".weight")
            yield Spec(f"{layer}.lora_A.weight", "BF16", (rank, *spec.shape[1:]))
            yield Spec(f"{layer}.lora_B.weight", "BF16", (spec.shape[0], rank))


def compare(bench: Bench, source: Path, adapter: Path) -> str:
    output = bench.folder / "output.gguf"
    arguments: list[str | Path] = ["convert", source, "-t", "q8_0", "-o", output]
    plain: list[Measure] = []
    merging: list[Measure] = []
    # The two alternate, each twice in a row, for the reasons that Bench.run_case gives.
    for _ in range(bench.rounds):
        for results, options in 2 * [(plain, [])] + 2 * [(merging, [f"--lora={adapter}"])]:
            results.append(bench.togguf(bench.threads, [*arguments, *options], []))
            output.unlink()
    seconds = min(measure.seconds for measure in merging)
    ratio = seconds / min(measure.seconds for measure in plain)
    peak = max(measure.mebibytes for measure in merging)
    return f"{seconds:6.2f} s  {peak:4.1f} MiB  {ratio:4.2f} x the same without it"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", type=Path, default=Path(__file__).parents[2] / "build/togguf")
    parser.add_argument("--folder", type=Path, default=Path("/dev/shm"))
    parser.add_argument("--gigabytes", type=float, default=1.0)
    parser.add_argument("--manifest", type=Path, help="a model to generate in place of the sample")
    parser.add_argument("--ranks", default="32", help="separated by commas")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=2)
    arguments = parser.parse_args()

    if arguments.manifest:
        listed = make_checkpoint.cut_to_blocks(make_checkpoint.read_manifest(arguments.manifest), 1)
        specs = list(make_checkpoint.stored_as(listed, "bf16"))
    else:
        specs = sample_of_size("bf16", arguments.gigabytes)
    with tempfile.TemporaryDirectory(dir=arguments.folder) as name:
        folder = Path(name)
        bench = Bench(arguments.program, folder, arguments.threads, arguments.rounds)
        source = make_checkpoint.write_checkpoint(folder / "source.safetensors", specs)
        for rank in map(int, arguments.ranks.split(",")):
            layers = list(lora_for(specs, rank))
            adapter = make_checkpoint.write_checkpoint(folder / "lora.safetensors", layers)
            sizes = f"{source.stat().st_size / 1e9:.1f} GB + {adapter.stat().st_size / 1e6:4.0f} MB"
            print(f"rank {rank:3}  {sizes}  {compare(bench, source, adapter)}", flush=True)


if __name__ == "__main__":
    main()
