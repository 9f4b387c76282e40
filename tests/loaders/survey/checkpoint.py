"""A checkpoint that has names and shapes but no values."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from sources import Tensor, write_header

Shape = tuple[int, ...]
Shapes = dict[str, Shape]
# Turns the tensors of a model class into those of a file, as a publisher saves them.
Spelling = Callable[[Shapes], Shapes]


def unchanged(shapes: Shapes) -> Shapes:
    return shapes


def replacing(*pairs: tuple[str, str]) -> Spelling:
    """The spelling that replaces the start of a name, by the first pair that fits."""

    def respell(name: str) -> str:
        for old, new in pairs:
            if name.startswith(old):
                return new + name.removeprefix(old)
        return name

    return lambda shapes: {respell(name): shape for name, shape in shapes.items()}


@dataclass
class Checkpoint:
    shapes: Shapes
    # The bytes of tokenizers, which are the only tensors with contents.
    blobs: Mapping[str, bytes] = field(default_factory=dict)
    # The JSON under the metadata key `config`.
    config: Mapping[str, object] | None = None

    def write(self, path: Path, dtype: str) -> None:
        """Writes a sparse safetensors file, which takes no room on disk."""
        tensors = {name: Tensor(dtype, shape) for name, shape in self.shapes.items()}
        hole = sum(tensor.size for tensor in tensors.values())
        tensors |= {name: Tensor("U8", (len(blob),)) for name, blob in self.blobs.items()}
        with path.open("wb") as file:
            write_header(file, tensors, self.config)
            file.truncate(file.seek(hole, 1))
            for blob in self.blobs.values():
                file.write(blob)

    def narrowed(self) -> "Checkpoint":
        """The same names with one column in each large matrix and kernel, quick to convert.

        Kernels of five dimensions stay whole, since their shapes go into the metadata.
        """

        def narrow(shape: Shape) -> Shape:
            if len(shape) in (2, 3, 4) and math.prod(shape) > 4096:
                return (shape[0], *[1] * (len(shape) - 1))
            return shape

        shapes = {name: narrow(shape) for name, shape in self.shapes.items()}
        return Checkpoint(shapes, self.blobs, self.config)
