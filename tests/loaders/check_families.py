#!/usr/bin/env python3
"""Puts togguf's output for every model class and text encoder of ComfyUI to the real loaders.

It prints what the family data lacks, and can write the tables of docs/families.md. Run it with a
Python that has the requirements of ComfyUI and ComfyUI-GGUF.
"""

import argparse
import logging
import re
import sys
import tempfile
import warnings
from collections import defaultdict
from pathlib import Path

import family_table
from check_comfyui import start_comfyui
from survey import denoisers, encoders
from survey.comfyui import ComfyUI
from survey.conversion import Converter
from survey.findings import COMFYUI, SDCPP, Findings, Seed, Survey

NEW = "a family of its own"


def seeds_for(comfyui: ComfyUI) -> dict[str, Seed]:
    """A seed for everything in this checkout. A class that has none yet gets an empty one."""
    seeds: dict[str, Seed] = {name: denoisers.Seed(NEW) for name in comfyui.classes}
    seeds |= {name: encoders.Seed(NEW) for name in comfyui.encoders}
    known = denoisers.SEEDS | encoders.SEEDS
    return seeds | {name: seed for name, seed in known.items() if name.split()[0] in seeds}


def cell(runtime: str, results: list[tuple[Seed, Findings]]) -> str:
    if any(findings.faults.get(runtime) for _, findings in results):
        return "**fails**"
    loaded = [
        runtime in findings.faults and not (runtime == COMFYUI and getattr(seed, "lacking", None))
        for seed, findings in results
    ]
    return "loads" if any(loaded) else "no"


def write_table(page: Path, families: dict[str, list[tuple[Seed, Findings]]]) -> None:
    for runtime in COMFYUI, SDCPP:
        cells = {family: cell(runtime, results) for family, results in families.items()}
        family_table.write_column(page, runtime, cells)
    labels = {family: f"`{results[0][1].label}`" for family, results in families.items()}
    for family in family_table.write_column(page, "Label", labels):
        print(f"{page} needs a row for {family}")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--togguf", type=Path, required=True, help="the program to convert with")
    parser.add_argument("--comfyui", type=Path, required=True, help="a checkout of ComfyUI")
    parser.add_argument("--extension", type=Path, required=True, help="one of ComfyUI-GGUF")
    parser.add_argument("--sd-cli", type=Path, help="stable-diffusion.cpp's program")
    parser.add_argument("--policy", help="a policy file with family data to try")
    parser.add_argument("--real", action="store_true", help="convert in full; needs time and disk")
    parser.add_argument("--only-native", action="store_true", help="leave out the GGUF files")
    parser.add_argument("--table", type=Path, metavar="PAGE", help="docs/families.md, to update")
    parser.add_argument("models", nargs="*", metavar="REGEX", help="default: every model")
    arguments = parser.parse_args()
    if arguments.table and (arguments.models or arguments.only_native or not arguments.sd_cli):
        parser.error("--table needs --sd-cli and every model")
    return arguments


def main() -> int:
    arguments = parse_arguments()
    logging.disable(logging.ERROR)
    warnings.simplefilter("ignore")
    families: dict[str, list[tuple[Seed, Findings]]] = defaultdict(list)
    passed = []
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        comfyui = ComfyUI(start_comfyui(arguments.comfyui, arguments.extension, scratch)[1])
        options = ("--policy", arguments.policy) if arguments.policy else ()
        converter = Converter(arguments.togguf.resolve(), options, scratch, not arguments.real)
        survey = Survey(comfyui, converter, arguments.sd_cli, arguments.only_native)
        for name, seed in seeds_for(comfyui).items():
            if not re.search("|".join(arguments.models), name):
                continue
            findings = survey.examine(name.split()[0], seed)
            families[seed.family].append((seed, findings))
            passed.append(not findings.lines)
            verdict = "ok" if passed[-1] else "FAILED"
            print(f"{name:34} {verdict}", *findings.lines, sep="\n    ", flush=True)
    print(f"{passed.count(True)} passed, {passed.count(False)} failed")
    if arguments.table:
        write_table(arguments.table, families)
    return 0 if passed and all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
