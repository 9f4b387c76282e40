"""Runs togguf on sparse checkpoints, and writes the GGUF files that the loaders are given.

Converting every model in full would take hours. So by default a file is hollow: its tensors are
those of togguf's dry run, and have no data. Its metadata and its tokenizer are those of a real
conversion of the same checkpoint with narrower matrices.
"""

import json
import math
import struct
import subprocess
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gguf

from survey.checkpoint import Checkpoint

SOURCE_TYPES = ("BF16", "F16", "F32")
# The last request also quantizes 2-D convolutions, in rows of 256 values.
REQUESTS = ("auto", "q8_0", "q4_k_m", "q8_0 --runtime comfyui")
REGROUPED_ROW = 256


class RefusedError(Exception):
    """togguf would not convert the checkpoint."""


@dataclass
class Conversion:
    """One distinct output, with togguf's report of it."""

    title: str
    report: dict[str, Any]
    path: Path

    @property
    def tensors(self) -> list[dict[str, Any]]:
        return self.report["outputs"][0]["tensors"]


def string(text: str) -> bytes:
    return struct.pack("<Q", len(text.encode())) + text.encode()


def original_shape_key(name: str, shape: list[int]) -> bytes:
    types = gguf.GGUFValueType.ARRAY, gguf.GGUFValueType.INT32
    value = struct.pack(f"<IIQ{len(shape)}i", *types, len(shape), *shape)
    return string(f"comfy.gguf.orig_shape.{name}") + value


def write_hollow(path: Path, tensors: list[dict[str, Any]], narrow: gguf.GGUFReader) -> None:
    fields = [field for name, field in narrow.fields.items() if not name.startswith("GGUF.")]
    keys = [b"".join(part.tobytes() for part in field.parts) for field in fields]
    converted = {tensor.name: tensor for tensor in narrow.tensors}
    contents, entries, size = {}, [], 0
    for tensor in tensors:
        name, shape, twin = tensor["name"], tensor["shape"], converted[tensor["name"]]
        extents = shape[::-1]
        if len(shape) == 4 and tensor["type"].startswith("Q"):
            extents = [REGROUPED_ROW, math.prod(shape) // REGROUPED_ROW]
            keys.append(original_shape_key(name, shape))
        elif twin.n_elements == math.prod(shape):  # togguf may have stored it in another shape
            extents = twin.shape.tolist()
        if twin.data.dtype.kind == "i":
            contents[size] = twin.data.tobytes()
        type_id = gguf.GGMLQuantizationType[tensor["type"]]
        place = struct.pack(f"<I{len(extents)}QIQ", len(extents), *extents, type_id, size)
        entries.append(string(name) + place)
        size += tensor["bytes"] + -tensor["bytes"] % narrow.alignment
    header = b"GGUF" + struct.pack("<IQQ", 3, len(entries), len(keys)) + b"".join(keys + entries)
    header += bytes(-len(header) % narrow.alignment)
    with path.open("wb") as file:
        file.write(header)
        for offset, data in contents.items():
            file.seek(len(header) + offset)
            file.write(data)
        file.truncate(len(header) + size)


@dataclass
class Converter:
    # togguf's path, and the options for every run.
    program: Path
    options: Sequence[str]
    scratch: Path
    hollow: bool

    def run(self, source: Path, output: Path, *options: str) -> dict[str, Any]:
        command = [str(self.program), "convert", str(source), "-o", str(output), "--force"]
        done = subprocess.run(
            [*command, "--json", *self.options, *options], capture_output=True, text=True
        )
        if done.returncode != 0:
            raise RefusedError(done.stderr.strip() or done.stdout.strip())
        return json.loads(done.stdout)

    def convert_narrowed(self, checkpoint: Checkpoint, *options: str) -> gguf.GGUFReader:
        source, output = self.scratch / "narrow.safetensors", self.scratch / "narrow.gguf"
        checkpoint.narrowed().write(source, "F16")
        self.run(source, output, *options)
        return gguf.GGUFReader(output)

    def plan_native(self, checkpoint: Checkpoint, kind: str, *options: str) -> dict[str, Any]:
        source, output = self.scratch / "model.safetensors", self.scratch / "native.safetensors"
        checkpoint.write(source, "BF16")
        types = ["--type", kind, "--text-encoder-type", kind]
        return self.run(source, output, "--dry-run", *types, *options)

    def conversions(self, checkpoint: Checkpoint, *options: str) -> Iterator[Conversion]:
        """Each distinct output for the source and output types. The next one replaces its file."""
        source, output = self.scratch / "model.safetensors", self.scratch / "model.gguf"
        seen, narrow = set(), None
        for source_type in SOURCE_TYPES:
            checkpoint.write(source, source_type)
            for words in REQUESTS:
                request = ("--type", *words.split(), *options)
                report = self.run(source, output, "--dry-run", *request)
                conversion = Conversion(f"{words} from {source_type}", report, output)
                types = tuple(tensor["type"] for tensor in conversion.tensors)
                if types in seen:
                    continue
                seen.add(types)
                # A loader may still have the previous file mapped.
                output.unlink(missing_ok=True)
                if self.hollow:
                    family = ("--arch", report["family"])
                    narrow = narrow or self.convert_narrowed(checkpoint, *family, *options)
                    write_hollow(output, conversion.tensors, narrow)
                else:
                    self.run(source, output, *request)
                yield conversion
