"""Errors for files that are no checkpoint, and for files that exceed a limit."""

import json
import pickle
import struct
import zipfile

import numpy as np
import pytest
from containers import dense, save_gguf, save_torch, save_zip
from reading import assert_refused, decode
from support import PROGRAM, SANITIZED, notice_codes, save_safetensors, weights


@pytest.mark.parametrize(
    ("content", "code", "word"),
    [
        (b"", "truncated", "empty"),
        (bytes(5000), "truncated", "zeros"),
        (b"version https://git-lfs.github.com/spec/v1\nsize 9\n", "not-a-model", "git lfs pull"),
        (b"\n<!DOCTYPE html><title>Sign in</title>", "not-a-model", "HTML"),
        (b'{"error":{"code": 401}}', "not-a-model", "JSON"),
        (b"Entry not found", "not-a-model", "text"),
        (b"\x89PNG\r\n\x1a\n" + bytes(20), "not-a-model", "PNG"),
        (bytes(range(200)), "not-a-model", "not a safetensors, PyTorch or GGUF"),
        (struct.pack("<Q", 2) + b"{}", "not-a-model", "no tensors"),
        (pickle.dumps(0x1950A86A20F9469CFC6C, 2), "unsupported", "torch.save"),
        (b"GGUF\0\0\0\3" + bytes(16), "unsupported", "big-endian"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_wrong_kind_of_file_is_identified_by_its_content(content, code, word, tmp_path):
    path = tmp_path / "model.safetensors"
    path.write_bytes(content)
    assert_refused(path, code, path, word)


def test_zip_that_is_no_checkpoint(tmp_path):
    assert_refused(save_zip(tmp_path / "m.zip", {"m.safetensors": b"x"}), "not-a-model", "unpack")


@pytest.mark.parametrize(
    "names",
    [
        ("lora_unet_a.lora_down.weight", "lora_unet_a.lora_up.weight", "lora_unet_a.alpha"),
        ("transformer.a.lora_A.weight", "transformer.a.lora_B.weight"),
        ("a.lokr_w1", "a.lokr_w2"),
    ],
)
def test_lora_is_refused_but_not_a_model_that_holds_one(names, tmp_path):
    tensors = {name: weights(0, 4, 16) for name in names}
    assert_refused(save_safetensors(tmp_path / "m", tensors), "not-a-model", "LoRA", names[0])
    whole = tensors | {"a.weight": weights(0, 16, 16)}
    assert len(decode(save_safetensors(tmp_path / "m", whole))[0]) == len(whole)


@pytest.mark.parametrize("container", ["safetensors", "gguf", "pytorch"])
@pytest.mark.parametrize("kept", [4096, 300_001, 1 << 20])
def test_zero_filled_tail(container, kept, tmp_path):
    path = tmp_path / "download"
    tensors = {f"{seed}.weight": weights(seed, 150, 1000) for seed in range(2)}
    if container == "pytorch":
        save_torch(path, {name: dense(name, values) for name, values in tensors.items()})
    else:
        (save_gguf if container == "gguf" else save_safetensors)(path, tensors)
    content = path.read_bytes()
    path.write_bytes(content[:kept].ljust(len(content), b"\0"))
    assert_refused(path, "truncated", "download")


@pytest.mark.parametrize(
    ("padding", "untrained", "warned"),
    [
        (((0, 0), (0, 0)), 1, False),
        (((0, 31), (0, 0)), 0, False),
        (((0, 20), (0, 100)), 0, False),
        (((0, 32), (0, 0)), 0, True),
        (((0, 0), (0, 0)), 2, True),
    ],
)
def test_zeros_that_may_belong_to_the_model(padding, untrained, warned, tmp_path):
    tensors = {"a": np.pad(weights(0, 40, 200), padding)}
    tensors |= {f"untrained.{number}": np.zeros((99, 99), "f4") for number in range(untrained)}
    decoded, document = decode(save_safetensors(tmp_path / "m", tensors))
    assert np.array_equal(decoded["a"], tensors["a"])
    assert ("zero-layers" in notice_codes(document)) == warned


def save_header(path, text):
    path.write_bytes(struct.pack("<Q", len(text)) + text.encode())


def empty_tensors(names, rank=1):
    entry = json.dumps(dict(dtype="F32", shape=[0] * rank, data_offsets=[0, 0]))
    return "{" + ",".join(f'"{name}":{entry}' for name in names) + "}"


def save_sparse(path, start):
    with path.open("wb") as file:
        file.write(start)
        file.truncate(1 << 30)


def save_pickle(path, program):
    save_zip(path, {"m/data.pkl": program}, zipfile.ZIP_DEFLATED)


def save_zip_bomb(path):
    """A zip file that claims that a few bytes inflate to two gigabytes."""
    save_torch(path, {"a": dense("0", np.zeros(99, "f4"))}, compression=zipfile.ZIP_DEFLATED)
    content = bytearray(path.read_bytes())
    struct.pack_into("<I", content, content.rindex(b"PK\1\2") + 24, 2 << 30)
    path.write_bytes(content)


PAST_A_LIMIT = {
    "header": lambda path: save_sparse(path, struct.pack("<Q", 900_000_000) + b"{"),
    "tensors": lambda path: save_header(path, empty_tensors(range(150_001))),
    "values": lambda path: save_header(path, '{"a":[' + "0," * 2_000_000 + "0]}"),
    "nesting": lambda path: save_header(path, '{"a":' + "[" * 100_000),
    "dimensions": lambda path: save_header(path, empty_tensors("a", rank=9)),
    "name": lambda path: save_header(path, empty_tensors(["n" * 1025])),
    "metadata keys": lambda path: save_sparse(path, b"GGUF" + struct.pack("<IQQ", 3, 0, 10**7)),
    "nesting in the pickle": lambda path: save_pickle(path, b"(" * 100_000),
    "pickled values": lambda path: save_pickle(path, b"}" * 3_000_000),
    "inflated": save_zip_bomb,
}


def cap_memory():
    import resource

    resource.setrlimit(resource.RLIMIT_AS, (256 << 20, 256 << 20))


@pytest.mark.parametrize("what", PAST_A_LIMIT)
def test_refusal_past_a_limit_needs_little_memory(what, tmp_path):
    PAST_A_LIMIT[what](tmp_path / "m")
    # Sanitizers and emulators reserve more address space than that for themselves.
    cap = None if SANITIZED or len(PROGRAM) > 1 else cap_memory
    assert_refused(tmp_path / "m", "limit", what, preexec_fn=cap)
