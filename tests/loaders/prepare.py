#!/usr/bin/env python3
"""Generates the checkpoints that the loader checks use, and converts each with togguf.

A checkpoint that is already in the folder is kept; its GGUF files are always written anew.
"""

import argparse
import contextlib
import io
import subprocess
import sys
from pathlib import Path

import cases
from cases import Case
from sources import write_source


def generate(case: Case, manifests: Path, folder: Path) -> None:
    if case.source(folder).exists():
        return
    floats = case.source(folder).with_suffix(".floats")
    write_source(case, manifests, floats)
    if case.quantizer is None:
        floats.rename(case.source(folder))
        return

    import convert_to_quant  # slow to load, and few cases need it

    with contextlib.redirect_stdout(io.StringIO()):
        convert_to_quant.quantize(
            input=str(floats),
            output=str(case.source(folder)),
            comfy_quant=True,
            simple=True,
            optimizer="adamw",
            device="cpu",
            verbose="MINIMAL",
            calib_samples=64,
            manual_seed=1,
            exclude_layers=r"txtfusion|img_in|first",
            **case.quantizer,
        )
    floats.unlink()


def convert(case: Case, togguf: Path, folder: Path) -> bool:
    converted = True
    for type_name in cases.TOLERANCES:
        command = [str(togguf), "convert", str(case.source(folder))]
        command += ["-o", str(case.gguf(folder, type_name)), "--type", type_name, "--force", "-q"]
        if case.clip_type:
            command += ["--text-encoder-type", type_name]
        converted &= subprocess.run(command).returncode == 0
    return converted


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--manifests", type=Path, required=True, help="the folder of tensor lists")
    parser.add_argument("--togguf", type=Path, required=True, help="the program to convert with")
    cases.add_arguments(parser)
    arguments = parser.parse_intermixed_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)

    converted = True
    for case in cases.chosen(parser, arguments.cases):
        for needed in (case.name, case.twin or case.name, *case.companions):
            generate(cases.CASES[needed], arguments.manifests, arguments.folder)
        if case in cases.CONVERTED:
            converted &= convert(case, arguments.togguf.resolve(), arguments.folder)
    return 0 if converted else 1


if __name__ == "__main__":
    sys.exit(main())
