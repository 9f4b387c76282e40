#!/usr/bin/env python3
"""Times whole conversions beside `cp` in the same run, and measures their peak memory.

Without --manifest it generates the built-in sample at --gigabytes in each source format, which is
meant for tmpfs. With --cold every run starts with its input out of the page cache, and `cp` is
followed by `sync`, which is meant for a disk. Needs Linux and GNU time.
"""

import argparse
import os
import subprocess
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import make_checkpoint

# The source's format, and the types that it is converted to.
CASES = {
    "int8": ["auto"],
    "convrot": ["bf16", "q8_0"],
    "fp8": ["q8_0"],
    "nvfp4": ["q8_0"],
    "nf4": ["q8_0"],
    "w4a8": ["q8_0"],
    "bf16": [
        "q8_0",
        "q4_k",
        "int8-convrot",
        "fp8",
        "w4a8-convrot",
        "w4a4-convrot",
        "nvfp4",
        "mxfp8",
    ],
}


@dataclass
class Measure:
    seconds: float
    mebibytes: float


@dataclass
class Bench:
    program: Path
    folder: Path
    threads: int
    rounds: int = 1
    cold: bool = False
    verify: bool = False
    scaling: bool = False
    baseline: Path | None = None

    def measure(self, command: list[str | Path], reads: list[Path]) -> Measure:
        for path in reads if self.cold else []:
            with path.open("rb") as file:
                os.fsync(file.fileno())
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        memory = self.folder / "memory"
        start = time.perf_counter()
        subprocess.run(["time", "-f%M", "-o", memory, *command], check=True)
        return Measure(time.perf_counter() - start, int(memory.read_text()) / 1024)

    def copy(self, path: Path) -> Measure:
        copy = self.folder / "copy"
        script = 'cp --reflink=never --sparse=never "$0" "$1"' + (' && sync "$1"' * self.cold)
        result = self.measure(["sh", "-c", script, path, copy], [path])
        copy.unlink()
        return result

    def togguf(self, threads: int, arguments: list[str | Path], reads: list[Path]) -> Measure:
        return self.measure([self.program, *arguments, "-q", "-j", str(threads)], reads)

    def run_case(self, source: Path, label: str, kind: str, options: list[str]) -> None:
        output = self.folder / "output"  # the type decides the container

        def convert(threads: int, bench: Bench = self) -> Measure:
            output.unlink(missing_ok=True)
            arguments: list[str | Path] = ["convert", source, "-t", kind, "-o", output, *options]
            return bench.togguf(threads, arguments, [source])

        steps: dict[str, Callable[[], Measure]] = {"convert": lambda: convert(self.threads)}
        if self.cold:
            steps["cp of the larger"] = lambda: self.copy(max(source, output, key=os.path.getsize))
        else:
            steps["cp of the input"] = lambda: self.copy(source)
            steps["cp of the output"] = lambda: self.copy(output)
        if self.verify:
            check: list[str | Path] = ["verify", output, "--source", source, *options]
            steps["verify"] = lambda: self.togguf(self.threads, check, [source, output])
        if self.scaling:
            steps["one thread"] = lambda: convert(1)
        if self.baseline:
            other = replace(self, program=self.baseline)
            steps["baseline"] = lambda: convert(self.threads, other)
        # The steps alternate, so that a change in the machine's load affects them equally, and
        # the best time counts. In memory each runs twice in a row: a virtual machine is several
        # times slower to touch pages that have not just been freed, which would be unfair to cp.
        results: dict[str, list[Measure]] = {name: [] for name in steps}
        for _ in range(self.rounds):
            for name, step in steps.items():
                results[name] += [step() for _ in range(1 if self.cold else 2)]
        seconds = {name: min(m.seconds for m in measures) for name, measures in results.items()}
        peak = {name: max(m.mebibytes for m in measures) for name, measures in results.items()}

        line = (
            f"{label:>8} {source.stat().st_size / 1e9:5.1f} GB to {kind:<12}"
            f" {output.stat().st_size / 1e9:5.1f} GB  {seconds['convert']:6.2f} s"
            f"  {peak['convert']:4.1f} MiB"
        )
        for name in (name for name in steps if name.startswith(("cp", "baseline"))):
            line += f"  {seconds['convert'] / seconds[name]:4.2f} x {name}"
        if self.scaling:
            line += f"  {seconds['one thread'] / seconds['convert']:4.2f} x one thread's speed"
        if self.verify:
            line += f"  verify {seconds['verify'] / seconds['convert']:4.2f} x,"
            line += f" {peak['verify']:4.1f} MiB"
        print(line, flush=True)
        output.unlink()


def sample_of_size(storage: str, gigabytes: float) -> list[make_checkpoint.Spec]:
    """The sample at Flux's real width, with as many blocks as it takes."""
    for blocks in range(1, 10_000):
        specs = list(make_checkpoint.stored_as(make_checkpoint.sample(3072, blocks), storage))
        if sum(spec.size for spec in specs) >= gigabytes * 1e9:
            break
    return specs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", type=Path, default=Path(__file__).parents[2] / "build/togguf")
    parser.add_argument("--folder", type=Path, default=Path("/dev/shm"))
    parser.add_argument("--gigabytes", type=float, default=1.0)
    parser.add_argument("--manifest", type=Path, help="a model to generate in place of the sample")
    parser.add_argument("--format", choices=make_checkpoint.FORMATS, help="only this source format")
    parser.add_argument("--types", help="to convert to, separated by commas")
    parser.add_argument("--donor", help="for an ACE-Step manifest")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--cold", action="store_true")
    parser.add_argument("--verify", action="store_true", help="also time verify --source")
    parser.add_argument("--scaling", action="store_true", help="also time one thread")
    parser.add_argument("--baseline", type=Path, help="also time this other togguf")
    arguments = parser.parse_args()

    with tempfile.TemporaryDirectory(dir=arguments.folder) as name:
        folder = Path(name)
        bench = Bench(
            arguments.program,
            folder,
            arguments.threads,
            arguments.rounds,
            arguments.cold,
            arguments.verify,
            arguments.scaling,
            arguments.baseline,
        )
        options = ["--donor", arguments.donor] if arguments.donor else []
        for storage in [arguments.format] if arguments.format else CASES:
            if arguments.manifest:
                listed = make_checkpoint.read_manifest(arguments.manifest)
                specs = list(make_checkpoint.stored_as(listed, storage))
            else:
                specs = sample_of_size(storage, arguments.gigabytes)
            source = make_checkpoint.write_checkpoint(folder / "source.safetensors", specs)
            kinds = arguments.types.split(",") if arguments.types else CASES.get(storage, ["auto"])
            for kind in kinds:
                bench.run_case(source, storage, kind, options)


if __name__ == "__main__":
    main()
