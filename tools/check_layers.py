#!/usr/bin/env python3
"""Checks the structure of src/.

- Each folder includes only those listed before it in src/CMakeLists.txt.
- No files include each other in a cycle. x.c and x.h count as one file.
- No code outside runtime/ asks which runtime it is serving.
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
# A runtime that has a record in runtime/ is found there, and need not be listed.
RUNTIMES = {"comfyui", "sdcpp", "acestep", "diffusers", "llamacpp", "pytorch"}
# A container format and a runtime share this name.
ALLOWED_STRINGS = {("container", "pytorch")}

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


def folder_of(file: str) -> str:
    return file.partition("/")[0]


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
        layer, included = folder_of(include.file), folder_of(include.text)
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


def runtime_faults(tokens: list[Token], runtimes: set[str]) -> Iterator[str]:
    records = {f"tg_runtime_{name}" for name in runtimes}
    for token in tokens:
        folder = folder_of(token.file)
        if folder == "runtime":
            continue
        if token.kind == "include":
            asks = folder_of(token.text) == "runtime" and token.text != "policy/runtime/runtime.h"
        elif token.kind == "string":
            asks = token.text in runtimes and (folder, token.text) not in ALLOWED_STRINGS
        else:
            asks = token.kind == "identifier" and token.text.lower() in records
        if asks:
            yield (
                f"{token.place}: only runtime/ may name the {token.kind} '{token.text}'; "
                "ask the runtime's record through policy/runtime/runtime.h instead"
            )


def runtimes_defined(source: Path) -> set[str]:
    code = "".join(path.read_text(encoding="utf-8") for path in source.glob("runtime/**/*.c"))
    return set(re.findall(r"\btg_runtime\s+tg_runtime_(\w+)\s*=", code))


def find_faults(source: Path) -> list[str]:
    listing = re.search(r"foreach\(folder\s([^)]*)\)", (source / "CMakeLists.txt").read_text())
    if not listing:
        return ["CMakeLists.txt: it has no foreach(folder ...) that lists the folders"]
    files = sorted(source.rglob("*.[ch]"))
    tokens = [token for path in files for token in read_tokens(source, path)]
    includes = [token for token in tokens if token.kind == "include"]
    return [
        *layer_faults(includes, listing[1].split()),
        *cycle_faults(includes),
        *runtime_faults(tokens, RUNTIMES | runtimes_defined(source)),
    ]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path, nargs="?", default=Path(__file__).parent / "../src")
    faults = find_faults(parser.parse_args().source.resolve())
    for fault in faults:
        print(fault)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
