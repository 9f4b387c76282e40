"""Writes a case's checkpoint, with random weights on the scale of a freshly initialised network.

That scale keeps a signal alive through every layer, so a wrong tensor anywhere shows in the output.
"""

import base64
import functools
import io
import json
import math
import random
import re
import struct
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import ml_dtypes
import numpy as np
import sentencepiece
from cases import PROMPT, Case

DTYPES = {
    "F32": np.dtype(np.float32),
    "F16": np.dtype(np.float16),
    "BF16": np.dtype(ml_dtypes.bfloat16),
    "I64": np.dtype(np.int64),
    "I32": np.dtype(np.int32),
    "U8": np.dtype(np.uint8),
}

# Tensors repeat one pool of values, which is as fast as the disk. A prime length keeps rows apart.
POOL_LENGTH = 1_000_003


@dataclass(frozen=True)
class Tensor:
    dtype: str
    shape: tuple[int, ...]

    @property
    def size(self) -> int:
        return math.prod(self.shape) * DTYPES[self.dtype].itemsize


def read_manifest(path: Path) -> dict[str, Tensor]:
    lines = path.read_text().splitlines()
    rows = (line.split("\t") for line in lines if not line.startswith("#"))
    return {
        name: Tensor(dtype, tuple(int(extent) for extent in shape.split(",") if extent))
        for name, dtype, shape in rows
    }


def shorten(tensors: dict[str, Tensor], stack: str, depth: int) -> dict[str, Tensor]:
    """Keeps a stack's first blocks and its last, which in SD3 differs from the others."""
    pattern = re.compile(rf"(?:^|\.){re.escape(stack)}\.(\d+)\.")
    found = {name: match for name in tensors if (match := pattern.search(name))}
    lengths: dict[str, int] = {}
    for name, match in found.items():
        prefix = name[: match.start(1)]
        lengths[prefix] = max(lengths.get(prefix, 0), int(match[1]) + 1)
    kept = {}
    for name, tensor in tensors.items():
        match = found.get(name)
        if match is None or int(match[1]) < depth - 1:
            kept[name] = tensor
        elif int(match[1]) == lengths[name[: match.start(1)]] - 1:
            kept[f"{name[: match.start(1)]}{depth - 1}{name[match.end(1) :]}"] = tensor
    return kept


def cut(case: Case, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    def narrow(extent: int) -> int:
        # Position tables have a length that is a multiple of most widths.
        for old, new in case.widths.items():
            if extent % old == 0 and extent <= 16 * old:
                return extent // old * new
        return extent

    for stack, depth in case.depths.items():
        tensors = shorten(tensors, stack, depth)
    return {name: Tensor(t.dtype, tuple(map(narrow, t.shape))) for name, t in tensors.items()}


def sentencepiece_model() -> bytes:
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter([PROMPT]),
        model_writer=model,
        model_type="bpe",
        vocab_size=320,
        byte_fallback=True,
        pad_id=0,
        eos_id=1,
        bos_id=2,
        unk_id=3,
        # Gemma's settings, which ComfyUI-GGUF assumes when it rebuilds that tokenizer.
        bos_piece="<bos>",
        add_dummy_prefix=False,
        minloglevel=2,
    )
    return model.getvalue()


def tekken_model() -> bytes:
    specials = [{"rank": rank, "token_str": f"<SPECIAL_{rank}>"} for rank in range(20)]
    vocab = [{"rank": b, "token_bytes": base64.b64encode(bytes([b])).decode()} for b in range(256)]
    model = {"config": {"default_vocab_size": 276}, "vocab": vocab, "special_tokens": specials}
    return json.dumps(model).encode()


TOKENIZERS = {"spiece_model": sentencepiece_model, "tekken_model": tekken_model}


@functools.cache
def standard_normal() -> np.ndarray:
    return np.random.default_rng(0).standard_normal(POOL_LENGTH, np.float32)


@functools.cache
def pool(dtype: str, mean: float, deviation: float) -> bytes:
    return (mean + deviation * standard_normal()).astype(DTYPES[dtype]).tobytes()


def distribution(name: str, shape: tuple[int, ...], gain: float) -> tuple[float, float]:
    """The mean and deviation of a tensor's values."""
    if name.endswith("bias"):
        return 0.0, 0.05
    if math.prod(shape[1:]) == 1:  # the gain of a norm
        return gain, 0.1
    fan_in = math.prod(shape[1:]) if name.endswith("weight") else shape[-1]
    if name.endswith("SelfAttention.q.weight"):  # T5 doesn't divide its scores by the head size
        fan_in *= 64
    return 0.0, fan_in**-0.5


def write_values(file: BinaryIO, name: str, tensor: Tensor, gain: float) -> None:
    dtype, count = DTYPES[tensor.dtype], math.prod(tensor.shape)
    if dtype.kind in "iu":
        file.write(np.arange(count).astype(dtype).tobytes())
    elif name == "alphas_cumprod":
        file.write(np.linspace(0.999, 0.005, count).astype(dtype).tobytes())
    else:
        values = memoryview(pool(tensor.dtype, *distribution(name, tensor.shape, gain)))
        start = random.Random(name).randrange(POOL_LENGTH) * dtype.itemsize
        left = tensor.size
        while left > 0:
            left -= file.write(values[start : start + left])
            start = 0


def write_header(file: BinaryIO, tensors: dict[str, Tensor], config: object = None) -> int:
    """Starts a safetensors file and returns the size of the data that must follow."""
    header: dict[str, object] = {"__metadata__": {"config": json.dumps(config)}} if config else {}
    end = 0
    for name, tensor in tensors.items():
        start, end = end, end + tensor.size
        header[name] = {"dtype": tensor.dtype, "shape": tensor.shape, "data_offsets": [start, end]}
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    file.write(struct.pack("<Q", len(text)) + text)
    return end


def write_source(case: Case, manifests: Path, path: Path) -> None:
    tensors = cut(case, read_manifest(manifests / f"{case.manifest}.tsv"))
    blobs = {case.tokenizer: TOKENIZERS[case.tokenizer]()} if case.tokenizer else {}
    tensors |= {name: Tensor("U8", (len(blob),)) for name, blob in blobs.items()}
    tensors = dict(sorted(tensors.items(), key=lambda item: -DTYPES[item[1].dtype].itemsize))
    with path.open("wb") as file:
        write_header(file, tensors, case.config)
        for name, tensor in tensors.items():
            if name in blobs:
                file.write(blobs[name])
            else:
                write_values(file, name, tensor, case.gain)
