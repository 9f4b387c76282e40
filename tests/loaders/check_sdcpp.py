#!/usr/bin/env python3
"""Loads each prepared GGUF file with stable-diffusion.cpp's sd-cli, on the CPU.

A file passes if sd-cli finds every tensor that it wants and wants every tensor of the file. Where
the case has a whole pipeline, a small picture must also agree with the one from the source.
"""

import argparse
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import cases
import gguf
import numpy as np
from cases import Case, Outcome
from PIL import Image
from sources import Tensor, write_header

MISSING = re.compile(r"tensor '(\S+)' not in model metadata")
MISSHAPEN = re.compile(r"tensor '(\S+)' has wrong shape .* expected \[(.*)\]")
LOADING = re.compile(r"loading (\d+)/(\d+) tensors from (.*)")
LOADED = "weights pre-loaded"


def prefixes(case: Case) -> tuple[str, ...]:
    """How the names of a case's tensors start, once sd-cli has translated them."""
    if case.option == "--model":
        return ("",)
    if case.clip_type:
        return ("text_encoders.", "cond_stage_model.")
    return ("model.diffusion_model.",)


def write_zeros(path: Path, tensors: dict[str, Tensor]) -> None:
    with path.open("wb") as file:
        size = write_header(file, tensors)
        file.truncate(file.tell() + size)


def run_until(marker: str, command: list[str]) -> str:
    """Runs sd-cli until it prints `marker` or gives up, and returns its log."""
    log = ""
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, errors="replace"
    ) as process:
        for line in process.stdout or ():
            log += line
            if marker in line:
                process.kill()
                break
    return log


def loading_faults(case: Case, log: str, path: Path) -> list[str]:
    if LOADED not in log:
        errors = [line for line in log.splitlines() if line.startswith("[ERROR]")]
        return errors[:5] or [f"sd-cli stopped early: {log[-400:]}"]
    counts = [match for match in LOADING.finditer(log) if match[3].strip() == str(path)]
    if not counts:
        return ["sd-cli took no tensor from the file"]
    # sd-cli passes over a tensor that it has no use for in silence, but its counts give that away.
    unused = int(counts[0][2]) - sum(int(match[1]) for match in counts)
    names = [tensor.name for tensor in gguf.GGUFReader(path).tensors]
    unused -= sum(name == case.tokenizer or name.startswith(case.spare) for name in names)
    return [f"{unused} of {counts[0][2]} tensors are unexpected"] if unused else []


class Runtime:
    def __init__(self, program: Path, folder: Path, scratch: Path, threads: int) -> None:
        self.folder, self.scratch = folder, scratch
        self.zeros: dict[str, dict[str, Tensor]] = {}
        self.picture = scratch / "picture.png"
        self.start = [str(program), "--verbose", "--eager-load", "--threads", str(threads)]
        self.start += ["--prompt", cases.PROMPT, "--seed", "1", "--steps", "1", "--cfg-scale", "1"]
        self.start += ["--width", "64", "--height", "64", "--output", str(self.picture)]

    def command(self, case: Case, path: Path) -> list[str]:
        command = [*self.start, str(case.option), str(path)]
        for name in case.companions:
            companion = cases.CASES[name]
            command += [str(companion.option), str(companion.source(self.folder))]
        if "wan" in (case.name, *case.companions):
            command += ["--mode", "vid_gen", "--video-frames", "1"]
        return command

    def load_alone(self, case: Case, path: Path) -> str:
        """Loads a model beside zeros for the rest of its pipeline, shaped as sd-cli asks."""
        zeros = self.scratch / "zeros.safetensors"
        # The tiny autoencoder takes the place of the VAE, whose sizes can't always be asked for.
        command = [*self.command(case, path), "--model", str(zeros), "--taesd", str(zeros)]
        tensors = self.zeros.setdefault(case.name, {"unused": Tensor("F16", (1,))})
        while True:
            write_zeros(zeros, tensors)
            log = run_until(LOADED, command)
            wanted = {name: Tensor("F16", (1,)) for name in MISSING.findall(log)}
            for name, extents in MISSHAPEN.findall(log):
                wanted[name] = Tensor("F16", tuple(map(int, reversed(extents.split(",")))))
            wanted = {n: t for n, t in wanted.items() if not n.startswith(prefixes(case))}
            if wanted.items() <= tensors.items():
                return log
            tensors |= wanted

    def draw(self, case: Case, path: Path) -> tuple[np.ndarray, str]:
        self.picture.unlink(missing_ok=True)
        run = subprocess.run(
            self.command(case, path),
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
        )
        if not self.picture.exists():
            raise RuntimeError(f"no picture from {path.name}:\n{run.stdout[-1500:]}")
        with Image.open(self.picture) as picture:
            return np.asarray(picture, np.float64), run.stdout

    def check_loading(self, case: Case) -> list[Outcome]:
        outcomes = []
        for type_name in cases.TOLERANCES:
            path = case.gguf(self.folder, type_name)
            log = self.load_alone(case, path)
            outcomes.append(Outcome(type_name, loading_faults(case, log, path)))
        return outcomes

    def check(self, case: Case) -> list[Outcome]:
        if not case.draws:
            return self.check_loading(case)
        expected, _ = self.draw(case, cases.CASES[case.twin or case.name].source(self.folder))
        contrast = np.linalg.norm(expected - expected.mean(axis=(0, 1)))
        outcomes = []
        for type_name in cases.TOLERANCES:
            path = case.gguf(self.folder, type_name)
            picture, log = self.draw(case, path)
            error = float(np.linalg.norm(picture - expected) / contrast)
            outcomes.append(Outcome(type_name, loading_faults(case, log, path), error))
        return outcomes


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sd-cli", type=Path, required=True, help="the program to load with")
    parser.add_argument("--threads", type=int, default=-1, help="default: every core")
    cases.add_arguments(parser)
    arguments = parser.parse_intermixed_args()
    chosen = cases.chosen(parser, arguments.cases)
    chosen = [case for case in chosen if case in cases.CONVERTED and case.option]
    folder = arguments.folder.resolve()
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        runtime = Runtime(arguments.sd_cli.resolve(), folder, Path(scratch), arguments.threads)
        return cases.run_all(chosen, runtime.check)


if __name__ == "__main__":
    sys.exit(main())
