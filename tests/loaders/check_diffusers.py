#!/usr/bin/env python3
"""Converts small random models of diffusers' classes, and runs togguf's files in diffusers and,
given checkouts, in ComfyUI. tests/loaders/diffusers.sh installs what this needs.

A file passes if no tensor is missing or unexpected and its output agrees with that of the source
model in diffusers. The default file may fail in diffusers if togguf said that it would.
"""

import argparse
import json
import logging
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import diffusers_classes
import diffusers_loading
import family_table
import gguf
import safetensors.torch
import torch
from diffusers_comfyui import ComfyUI
from diffusers_models import CASES, Case, build

# The relative error of a forward pass. Under `auto` only large kernels and tables are rounded, to
# F16, so that is the type that shows a tensor in the wrong place.
TOLERANCES = {"auto": 0.002, "q8_0": 0.05, "q4_k_m": 0.35}
# These are safetensors files, for ComfyUI alone. It also rounds the inputs of int8 layers.
SCALED = {"int8": 0.05, "int8-convrot": 0.05, "fp8": 0.15}
TOLERANCES |= SCALED


@dataclass
class Outcome:
    title: str
    passed: bool
    detail: str


class Trial:
    """One model, saved in a folder, and the files that togguf makes of it."""

    def __init__(self, case: Case, togguf: Path, folder: Path) -> None:
        self.case, self.togguf, self.folder = case, togguf, folder
        self.family = ""
        self.loading_runtimes: set[str] = set()  # the values of --runtime whose files ran
        model = build(case)
        self.model_class = type(model)
        self.expected = case.in_diffusers(model)
        self.source = folder / "model"
        model.save_config(self.source)
        self.save(model.state_dict(), "", self.source / "diffusion_pytorch_model.safetensors")

    @staticmethod
    def save(tensors: dict[str, torch.Tensor], prefix: str, path: Path) -> Path:
        narrow = {prefix + name: tensor.bfloat16() for name, tensor in tensors.items()}
        safetensors.torch.save_file(narrow, path)
        return path

    def convert(self, source: Path, runtime: str, type_name: str) -> tuple[Path, bool]:
        """Returns the file, and whether togguf said that diffusers can't load it."""
        extension = "safetensors" if type_name in SCALED else "gguf"
        path = self.folder / f"{source.stem}-{runtime}-{type_name}.{extension}"
        options = ["--runtime", runtime, "-t", type_name, "--verify", "--force", "--json"]
        done = subprocess.run(
            [self.togguf, "convert", source, "-o", path, *options], capture_output=True, text=True
        )
        if done.returncode != 0:
            raise RuntimeError(f"togguf failed: {done.stdout[-600:]} {done.stderr}")
        report = json.loads(done.stdout)
        written = {tensor["type"] for tensor in report["outputs"][0]["tensors"]}
        if type_name in SCALED and not written & {"I8", "F8_E4M3"}:
            raise RuntimeError("togguf quantized nothing")
        self.family, notices = report["family"], report["notices"]
        return path, any("diffusers can't load" in notice["message"] for notice in notices)

    def compare(self, title: str, type_name: str, run: Callable[[], torch.Tensor]) -> Outcome:
        try:
            error = float((run() - self.expected).norm() / self.expected.norm())
        except Exception as failure:  # loaders raise errors of any class
            return Outcome(f"{title}, {type_name}", False, repr(failure)[:240])
        return Outcome(f"{title}, {type_name}", error < TOLERANCES[type_name], f"{error:.2%}")

    def in_diffusers(self, title: str, source: Path, runtime: str, type_name: str) -> Outcome:
        path, warned = self.convert(source, runtime, type_name)
        # With its own names, diffusers splits nothing, so it is run exactly as released.
        own_names = source == self.source and runtime == "diffusers"
        sizes = {} if own_names else self.case.diffusers_sizes

        def run() -> torch.Tensor:
            model = diffusers_loading.load(self.model_class, path, self.source, sizes)
            return self.case.in_diffusers(model)

        outcome = self.compare(f"diffusers: {title}", type_name, run)
        if outcome.passed:
            self.loading_runtimes.add(runtime)
        if not warned:
            return outcome
        if outcome.passed:
            return Outcome(outcome.title, False, "it loads, though togguf says that it does not")
        excused = runtime != "diffusers" or not diffusers_loading.loader_of(self.model_class)
        return Outcome(outcome.title, excused, "does not load, as togguf says")

    def single_file(self) -> Path:
        """The model under the publisher's names. They come from togguf, and diffusers' own
        translation back is what judges them."""
        reader = gguf.GGUFReader(self.convert(self.source, "any", "f32")[0])
        tensors = {}
        for tensor in reader.tensors:
            folded = reader.get_field(f"comfy.gguf.orig_shape.{tensor.name}")
            shape = folded.contents() if folded else tensor.data.shape
            tensors[tensor.name] = torch.tensor(tensor.data).reshape(shape)
        return self.save(tensors, self.case.prefix, self.folder / "single.safetensors")

    def check_diffusers(self, types: list[str]) -> Iterator[Outcome]:
        if not diffusers_loading.loader_of(self.model_class):
            yield self.in_diffusers("--runtime diffusers", self.source, "diffusers", "auto")
            return
        single = self.single_file()
        for type_name in types:
            yield self.in_diffusers("default", self.source, "any", type_name)
            yield self.in_diffusers("--runtime diffusers", self.source, "diffusers", type_name)
            yield self.in_diffusers("the same, from a single file", single, "diffusers", type_name)

    def check_comfyui(self, comfyui: ComfyUI, types: list[str]) -> Iterator[Outcome]:
        def run(type_name: str) -> Any:
            return comfyui.load(self.case, self.convert(self.source, "any", type_name)[0])

        for type_name in types:
            yield self.compare(
                "ComfyUI: default",
                type_name,
                lambda chosen=type_name: self.case.in_comfyui(run(chosen)),  # type: ignore[misc]
            )
        if diffusers_loading.loader_of(self.model_class):
            # ComfyUI saves some models under names of its own.
            tensors = {n: torch.tensor(t.numpy()) for n, t in run("f32").state_dict().items()}
            saved = self.save(tensors, "model.diffusion_model.", self.folder / "saved.safetensors")
            yield self.in_diffusers("the same, as ComfyUI saves it", saved, "diffusers", "auto")


def write_table(page: Path, trials: list[Trial]) -> None:
    cells = {}
    for family in {trial.family for trial in trials}:
        loading = [t.loading_runtimes for t in trials if t.family == family and t.loading_runtimes]
        by_default = all("any" in runtimes for runtimes in loading)
        loads = "loads" if by_default else "loads with `--runtime diffusers`"
        cells[family] = loads if loading else "no"
    family_table.write_column(page, "diffusers", cells)


def show(name: str, outcomes: Iterator[Outcome]) -> int:
    """Returns the number of failures."""
    failures = 0
    for outcome in outcomes:
        verdict = "ok" if outcome.passed else "FAILED"
        print(f"{verdict:6} {name:18} {outcome.title:48} {outcome.detail}", flush=True)
        failures += not outcome.passed
    return failures


@torch.no_grad()
def main() -> int:
    names = [*(case.name for case in CASES), "classes"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--togguf", type=Path, required=True, help="the program")
    parser.add_argument("--comfyui", type=Path, help="a checkout of ComfyUI")
    parser.add_argument("--extension", type=Path, help="one of ComfyUI-GGUF")
    parser.add_argument("--types", nargs="+", choices=TOLERANCES, default=list(TOLERANCES))
    parser.add_argument("--only", nargs="+", choices=names, default=names)
    parser.add_argument("--table", type=Path, metavar="PAGE", help="docs/families.md, to update")
    arguments = parser.parse_args()
    if bool(arguments.comfyui) != bool(arguments.extension):
        parser.error("--comfyui and --extension go together")
    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)  # on models this small, more threads only wait for each other
    comfyui = arguments.comfyui and ComfyUI(arguments.comfyui, arguments.extension)

    gguf_types = [name for name in arguments.types if name not in SCALED]
    failures, trials = 0, []
    for case in (case for case in CASES if case.name in arguments.only):
        with tempfile.TemporaryDirectory() as folder:
            trial = Trial(case, arguments.togguf, Path(folder))
            trials.append(trial)
            failures += show(case.name, trial.check_diffusers(gguf_types))
            if comfyui:
                failures += show(case.name, trial.check_comfyui(comfyui, arguments.types))
    if "classes" in arguments.only:
        with tempfile.TemporaryDirectory() as folder:
            found = diffusers_classes.survey(arguments.togguf, Path(folder))
            failures += show("classes", (Outcome(*row) for row in found))
    if arguments.table and not failures:
        write_table(arguments.table, trials)
    print(f"{failures} failed" if failures else "All passed")
    return failures > 0


if __name__ == "__main__":
    sys.exit(main())
