#!/usr/bin/env python3
"""Checks the structure of src/.

- Each folder includes only those listed before it in src/CMakeLists.txt.
- No files include each other in a cycle. x.c and x.h count as one file.
- No code asks which runtime or which arranger it serves, outside their own folders and the files
  that choose them.
"""

import argparse
import os
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

# The program uses the rest of the library through the public header only.
CLI_MAY_INCLUDE = {"base", "os", "cli"}
RUNTIME_FOLDER = "policy/runtime"
RUNTIME_HEADER = "policy/runtime/runtime.h"
# A runtime that has a record in that folder is found there, and need not be listed.
RUNTIMES = {"comfyui", "sdcpp", "acestep", "diffusers", "llamacpp", "pytorch"}
# A container format and a runtime share this name.
ALLOWED_STRINGS = {("read/container", "pytorch")}

ARRANGERS = {f"policy/arrange/{name}" for name in ("diffusion", "llamacpp", "acestep")}
ARRANGER_CHOICE = "policy/arrange/arrange.c"
# Names that tell the arrangers apart, with the folders and files that may use each.
ARRANGER_NAMES = {
    "TG_LANGUAGE_MODEL": {"policy/family", RUNTIME_FOLDER, "policy/arrange/llamacpp"},
    "acestep": {"policy/family", RUNTIME_FOLDER, "policy/arrange/acestep"},
    "tg_runtimes_for_language_models": {
        RUNTIME_FOLDER,
        ARRANGER_CHOICE,
        "policy/plan/runtime_choice.c",
        "verify/diff/pair.c",
        "verify/verify.c",
    },
}

TOKEN = re.compile(
    r"""(?P<comment>//[^\n]*|/\*.*?\*/)
    | \#[ \t]*include[ \t]*["<](?P<include>[^">\n]+)[">]
    | "(?P<string>(?:\\.|[^"\\\n])*)"
    | (?P<character>'(?:\\.|[^'\\\n])*')
    | (?P<identifier>\w+)""",
    re.VERBOSE | re.DOTALL,
)


@dataclass(frozen=True)
class Token:
    file: str  # relative to src/
    line: int
    kind: str  # the name of a group of TOKEN
    text: str  # for an include, the path relative to src/

    @property
    def place(self) -> str:
        return f"{self.file}:{self.line}"


def layer_of(file: str, layers: list[str]) -> str:
    """The innermost listed folder that holds the file, or else the file's own folder."""
    folders = [folder.as_posix() for folder in Path(file).parents]
    return next((folder for folder in folders if folder in layers), folders[0])


def read_tokens(source: Path, path: Path) -> Iterator[Token]:
    """Leaves out the includes of files that are not under `source`."""
    content, file = path.read_text(encoding="utf-8"), path.relative_to(source).as_posix()
    line, position = 1, 0
    for match in TOKEN.finditer(content):
        line += content.count("\n", position, match.start())
        position = match.start()
        kind = str(match.lastgroup)
        if kind != "include":
            yield Token(file, line, kind, match[kind])
            continue
        candidates = (Path(os.path.normpath(base / match[kind])) for base in (path.parent, source))
        included = next((candidate for candidate in candidates if candidate.is_file()), None)
        if included and included.is_relative_to(source):
            yield Token(file, line, kind, included.relative_to(source).as_posix())


def layer_faults(includes: list[Token], layers: list[str]) -> Iterator[str]:
    for include in includes:
        layer, included = layer_of(include.file, layers), layer_of(include.text, layers)
        if layer not in layers:
            yield f"{include.place}: {layer}/ is not in the list of folders in CMakeLists.txt"
        elif included not in (
            CLI_MAY_INCLUDE if layer == "cli" else layers[: layers.index(layer) + 1]
        ):
            yield f"{include.place}: {layer}/ may not include {included}/"


def cycle_faults(includes: list[Token]) -> Iterator[str]:
    edges: dict[str, dict[str, Token]] = {}
    for include in includes:
        start, end = (os.path.splitext(file)[0] for file in (include.file, include.text))
        if start != end:
            edges.setdefault(start, {}).setdefault(end, include)
    while True:
        try:
            TopologicalSorter(edges).prepare()
            return
        except CycleError as error:
            cycle = error.args[1][::-1]
        # The cycle's includes are removed, so that the next search finds another.
        steps = [edges[start].pop(end) for start, end in zip(cycle, cycle[1:], strict=False)]
        yield "include cycle: " + ", ".join(f"{step.place} includes {step.text}" for step in steps)


def runtime_faults(tokens: list[Token], layers: list[str], runtimes: set[str]) -> Iterator[str]:
    records = {f"tg_runtime_{name}" for name in runtimes}
    for token in tokens:
        folder = layer_of(token.file, layers)
        if folder == RUNTIME_FOLDER:
            continue
        if token.kind == "include":
            asks = layer_of(token.text, layers) == RUNTIME_FOLDER and token.text != RUNTIME_HEADER
        elif token.kind == "string":
            asks = token.text in runtimes and (folder, token.text) not in ALLOWED_STRINGS
        else:
            asks = token.kind == "identifier" and token.text.lower() in records
        if asks:
            yield (
                f"{token.place}: only {RUNTIME_FOLDER}/ may name the {token.kind} '{token.text}'; "
                f"ask the runtime's record through {RUNTIME_HEADER} instead"
            )


def arranger_faults(tokens: list[Token], layers: list[str]) -> Iterator[str]:
    for token in tokens:
        if token.kind == "include" and (arranger := layer_of(token.text, layers)) in ARRANGERS:
            allowed = {arranger, ARRANGER_CHOICE}
        elif token.kind == "identifier" and token.text in ARRANGER_NAMES:
            allowed = ARRANGER_NAMES[token.text]
        else:
            continue
        if not allowed & {token.file, layer_of(token.file, layers)}:
            yield (
                f"{token.place}: '{token.text}' belongs to one arranger; "
                "ask the outline's conventions instead"
            )


def runtimes_defined(source: Path) -> set[str]:
    code = "".join(
        path.read_text(encoding="utf-8") for path in source.glob(f"{RUNTIME_FOLDER}/*.c")
    )
    return set(re.findall(r"\btg_runtime\s+tg_runtime_(\w+)\s*=", code))


def find_faults(source: Path) -> list[str]:
    listing = re.search(r"set\(layers\s([^)]*)\)", (source / "CMakeLists.txt").read_text())
    if not listing:
        return ["CMakeLists.txt: it has no set(layers ...) that lists the folders"]
    layers = listing[1].split()
    files = sorted(source.rglob("*.[ch]"))
    tokens = [token for path in files for token in read_tokens(source, path)]
    includes = [token for token in tokens if token.kind == "include"]
    return [
        *layer_faults(includes, layers),
        *cycle_faults(includes),
        *runtime_faults(tokens, layers, RUNTIMES | runtimes_defined(source)),
        *arranger_faults(tokens, layers),
    ]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path, nargs="?", default=Path(__file__).parents[2] / "src")
    faults = find_faults(parser.parse_args().source.resolve())
    for fault in faults:
        print(fault)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
