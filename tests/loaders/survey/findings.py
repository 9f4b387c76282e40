"""Takes one model through togguf and the loaders, and collects what went wrong."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import gguf

from survey import denoisers, encoders, sdcpp
from survey.checkpoint import Checkpoint
from survey.comfyui import ComfyUI, Model
from survey.conversion import Conversion, Converter, RefusedError

Seed = denoisers.Seed | encoders.Seed
Faults = Iterator[tuple[str, str]]  # each a description, and a tensor's name or ""

COMFYUI, SDCPP = "ComfyUI-GGUF", "stable-diffusion.cpp"
NATIVE = "ComfyUI"
LISTED_TENSORS = 12


@dataclass
class Findings:
    label: str = ""
    # By runtime: a line for each kind of fault. A runtime that lacks the model has no entry.
    faults: dict[str, list[str]] = field(default_factory=dict)

    @property
    def lines(self) -> list[str]:
        return [line for lines in self.faults.values() for line in lines]


def describe(error: Exception) -> str:
    return f"{type(error).__name__}: {' '.join(str(error).split())[:300]}"


def report_faults(seed: Seed, conversion: Conversion) -> Faults:
    """What is wrong in togguf's own report."""
    if conversion.report["family"] != seed.family:
        yield f"taken for {conversion.report['family']}, not {seed.family}", ""
    lacking = isinstance(seed, encoders.Seed) and seed.lacking
    for notice in conversion.report["notices"]:
        if notice["level"] == "warning" and not (lacking and COMFYUI in notice["message"]):
            yield f"togguf warns: {notice['message']}", ""
    for tensor in conversion.tensors if isinstance(seed, encoders.Seed) else ():
        values, size = gguf.GGML_QUANT_SIZES[gguf.GGMLQuantizationType[tensor["type"]]]
        if size < values:
            yield "a text encoder below 8 bits", tensor["name"]


def comfyui_faults(model: Model, seed: Seed, conversion: Conversion) -> Faults:
    yield from report_faults(seed, conversion)
    lacking = seed.lacking if isinstance(seed, encoders.Seed) else None
    try:
        yield from model.faults(conversion.path)
    except Exception as error:
        if not lacking or lacking not in str(error):
            yield f"ComfyUI raises {describe(error)}", ""
    else:
        if lacking:
            yield f"ComfyUI-GGUF now has {lacking}; correct the seed and the family", ""


def native_faults(model: Model, report: dict[str, Any]) -> Faults:
    try:
        yield from model.scaled_faults(report["outputs"][0]["tensors"])
    except Exception as error:
        yield f"ComfyUI raises {describe(error)}", ""


@dataclass
class Survey:
    comfyui: ComfyUI
    converter: Converter
    sd_cli: Path | None
    only_native: bool = False

    def examine(self, name: str, seed: Seed) -> Findings:
        try:
            if isinstance(seed, denoisers.Seed):
                model = self.comfyui.denoiser(name, seed)
            else:
                model = self.comfyui.encoder(name, seed)
        except Exception as error:
            return Findings("", {COMFYUI: [f"give it a seed that builds it: {describe(error)}"]})

        findings = Findings()
        for spelling, checkpoint in model.checkpoints.items():
            # By runtime and fault: the first conversion to show it, and the tensors.
            first: dict[tuple[str, str], str] = {}
            tensors: dict[tuple[str, str], set[str]] = defaultdict(set)
            try:
                for title, runtime, faults in self.trials(model, seed, checkpoint, findings):
                    findings.faults.setdefault(runtime, [])
                    for fault, tensor in faults:
                        first.setdefault((runtime, fault), title)
                        tensors[runtime, fault].add(re.sub(r"\.\d+(?=\.)", ".*", tensor))
            except RefusedError as error:
                first[COMFYUI, describe(error)] = "togguf"
            for (runtime, fault), title in first.items():
                names = sorted(tensors[runtime, fault])
                names[LISTED_TENSORS:] = ["..."] if names[LISTED_TENSORS:] else []
                line = f"{spelling or 'as released'}, {title}: {fault} {' '.join(names)}"
                findings.faults.setdefault(runtime, []).append(line.rstrip())
        return findings

    def trials(
        self, model: Model, seed: Seed, checkpoint: Checkpoint, findings: Findings
    ) -> Iterator[tuple[str, str, Faults]]:
        """Each output's title, with a runtime and its faults. Sets the label of `findings`."""
        # W4A4 stands for every format whose codes are packed.
        for kind in "int8", "w4a4-convrot":
            report = self.converter.plan_native(checkpoint, kind, *seed.options)
            yield kind, NATIVE, native_faults(model, report)
        if self.only_native:
            return
        for conversion in self.converter.conversions(checkpoint, *seed.options):
            findings.label = conversion.report["architecture"]
            for runtime, faults in self.checks(model, seed, conversion).items():
                yield conversion.title, runtime, faults

    def checks(self, model: Model, seed: Seed, conversion: Conversion) -> dict[str, Faults]:
        checks = {COMFYUI: comfyui_faults(model, seed, conversion)}
        # sd-cli checks names and shapes, which are the same for every type.
        if self.sd_cli and seed.sdcpp and conversion.title == "auto from BF16":
            checks[SDCPP] = sdcpp.faults(self.sd_cli, seed.sdcpp, conversion.path)
        return checks
