"""Puts a file to stable-diffusion.cpp's detection, and to its check of names and shapes."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from check_sdcpp import MISSHAPEN, MISSING, run_until

from survey.checkpoint import Checkpoint, Shapes

# sd-cli gets no further than this check, since the rest of the pipeline is missing.
CHECKED = "model metadata validat"


@dataclass(frozen=True)
class Use:
    """How sd-cli is given a file."""

    # The start of the name that it should print for the pipeline.
    version: str
    option: str = "--diffusion-model"
    # How the names of the file's tensors start, once sd-cli has translated them.
    prefix: str = "model."
    # Tensors of the rest of the pipeline, without which sd-cli can't tell which one it is.
    beside: Shapes = field(default_factory=dict)


def faults(program: Path, use: Use, path: Path) -> Iterator[tuple[str, str]]:
    command = [str(program), use.option, str(path), "--verbose", "--prompt", "a"]
    beside = path.with_name("beside.safetensors")
    Checkpoint(use.beside | {"unused": (1,)}).write(beside, "F16")
    # The tiny autoencoder takes the place of a VAE, which sd-cli can't always build from nothing.
    command += ["--taesd", str(beside), *(["--model", str(beside)] if use.beside else [])]
    log = run_until(CHECKED, command)
    version = re.search(r"- Version: (.*)", log)
    if not version or not version[1].startswith(use.version):
        yield f"sd-cli takes it for {version[1] if version else 'nothing'}", ""
    elif CHECKED not in log:
        yield f"sd-cli stopped early: {log[-300:]}", ""
    for name in MISSING.findall(log):
        if name.startswith(use.prefix):
            yield "missing in sd-cli", name
    for name, _ in MISSHAPEN.findall(log):
        if name.startswith(use.prefix):
            yield "in the wrong shape for sd-cli", name
