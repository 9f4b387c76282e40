"""PyTorch and GGUF files as input, and unusual safetensors headers."""

import json
import struct
import zipfile

import numpy as np
import pytest
from containers import (
    Call,
    Global,
    Storage,
    dense,
    quantized,
    save_gguf,
    save_torch,
    save_zip,
    view,
)
from gguf import dequantize
from layers import unrotate
from reading import assert_refused, decode
from support import Gguf, notice_codes, save_safetensors, togguf, weights

VALUES = weights(0, 4, 6)
STATE = {"a.weight": dense("0", VALUES)}


def save_header(path, header, data=b""):
    text = header if isinstance(header, bytes) else json.dumps(header).encode()
    path.write_bytes(struct.pack("<Q", len(text)) + text + data)
    return path


def entry(**changes):
    return dict(dtype="F32", shape=[4, 6], data_offsets=[0, 96]) | changes


def test_irregular_safetensors_that_loaders_accept(tmp_path):
    header = {"b": entry(data_offsets=[3, 99]), "a": entry(data_offsets=[3, 99])}
    header["__metadata__"] = {"steps": [1, 2]}
    text = b"\n" + json.dumps(header).encode()
    tensors, document = decode(save_header(tmp_path / "m", text, b"gap" + VALUES.tobytes() + b"!"))
    assert np.array_equal(tensors["a"], VALUES) and np.array_equal(tensors["b"], VALUES)
    assert {"shared-data", "trailing-bytes"} <= set(notice_codes(document))


@pytest.mark.parametrize(
    ("header", "code", "word"),
    [
        ({"a": entry(shape=[4, 7])}, "malformed", "112 bytes"),
        ({"a": entry(shape=[-4, -6])}, "malformed", "shape"),
        ({"a": entry(shape=[2**32, 2**32])}, "limit", "2^40"),
        ({"a": entry(data_offsets=[96, 0])}, "malformed", "data_offsets"),
        ({"a": entry(dtype="C64", shape=[12])}, "unsupported", "C64"),
        ({"a": entry(dtype="Q8_0")}, "unsupported", "Q8_0"),
        ({"a": 7}, "malformed", "dtype"),
        (b'{"a": {}, "a": {}}', "malformed", "twice"),
        (b'{"a": ', "malformed", "header"),
    ],
)
def test_faulty_safetensors_header(header, code, word, tmp_path):
    assert_refused(save_header(tmp_path / "m", header, VALUES.tobytes()), code, tmp_path, word)


@pytest.mark.parametrize(
    "options",
    [{}, dict(protocol=5), dict(zip64=True), dict(compression=zipfile.ZIP_DEFLATED, zip64=True)],
    ids=str,
)
def test_pytorch_views(options, tmp_path):
    flat = weights(1, 300 * 400)
    storage = Storage("shared", flat)
    layouts = {
        "whole": (0, (300, 400), (400, 1)),
        "tail": (119_000, (10, 100), (100, 1)),
        "transposed": (0, (400, 300), (1, 400)),
        "stepped": (7, (3, 5, 11), (9000, 2, 50)),
        "broadcast": (5, (4, 8), (0, 1)),
        "scalar": (3, (), ()),
    }
    saved = {name: view(storage, *layout) for name, layout in layouts.items()} | STATE
    tensors, _ = decode(save_torch(tmp_path / "m.bin", saved, **options))
    assert np.array_equal(tensors["a.weight"], VALUES)
    for name, (first, shape, strides) in layouts.items():
        expected = np.lib.stride_tricks.as_strided(flat[first:], shape, [4 * s for s in strides])
        assert np.array_equal(tensors[name].ravel(), expected.ravel()), name


LOSS = dense("1", weights(2, 1))
WITH_ATTRIBUTES = Call(
    Global("torch._tensor", "_rebuild_from_type_v2"),
    (STATE["a.weight"].function, Global("torch", "Tensor"), STATE["a.weight"].arguments, {}),
)


@pytest.mark.parametrize(
    "saved",
    [
        {"state_dict": STATE, "ema": {"x": LOSS}, Global("trainer", "Callback"): {1, 2.5, b"x"}},
        {"params_ema": STATE},
        {"epoch": 2**70, "model": STATE, "optimizer": {"state": {0: {"exp_avg": LOSS}}}},
        {"a.weight": WITH_ATTRIBUTES},
    ],
    ids=["state_dict", "sole-entry", "beside-an-optimizer", "with-attributes"],
)
def test_pytorch_weights_are_found(saved, tmp_path):
    tensors, _ = decode(save_torch(tmp_path / "m.ckpt", saved))
    assert tensors.keys() == {"a.weight"} and np.array_equal(tensors["a.weight"], VALUES)


def test_bare_tensor_takes_its_files_name(tmp_path):
    tensors, _ = decode(save_torch(tmp_path / "latent.pt", STATE["a.weight"]))
    assert np.array_equal(tensors["latent"], VALUES)


def test_pickle_runs_nothing(tmp_path):
    hook = Call(Global("os", "mkdir"), (str(tmp_path / "ran"),))
    tensors, _ = decode(save_torch(tmp_path / "m.pt", STATE | {"hook": hook}))
    assert tensors.keys() == {"a.weight"} and not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("saved", "code", "word"),
    [
        ({"a": view(Storage("0", VALUES), 1, (4, 6), (6, 1))}, "malformed", "past the end"),
        ({"a": view(Storage("0", VALUES), 0, (4, 6), (2**62, 1))}, "malformed", "past the end"),
        ({"a": view(Storage("0", VALUES), 23, (4,), (-1,))}, "malformed", "strides"),
        ({"a": view(Storage("0", VALUES), 0, (2**20, 2**20), (0, 0))}, "limit", "strided"),
        ({"a": Call(Global("torch._utils", "_rebuild_qtensor"), ())}, "unsupported", "qtensor"),
        ({"generator": STATE, "critic": STATE}, "unsupported", "critic"),
        (Call(Global("models", "Net"), ()), "unsupported", "models.Net"),
        ({"epoch": 3}, "not-a-model", "no tensors"),
    ],
)
def test_faulty_pytorch_file(saved, code, word, tmp_path):
    assert_refused(save_torch(tmp_path / "m.pt", saved), code, "m.pt", word)


@pytest.mark.parametrize(
    "program", [b"", b"\x80\x02}", b"R.", b"(u.", b"h\x05.", b"K\x01K\x01K\x01s."]
)
def test_broken_pickle(program, tmp_path):
    assert_refused(save_zip(tmp_path / "m.pt", {"m/data.pkl": program}), "malformed", "pickle")


@pytest.mark.parametrize("compression", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
def test_flipped_bit_in_a_storage_is_caught(compression, tmp_path):
    path = save_torch(
        tmp_path / "m.pt", {"a": dense("0", weights(0, 300, 400))}, compression=compression
    )
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)
    assert_refused(path, "malformed", "archive/data/0")


def test_gguf_true_shapes_and_rotation(tmp_path):
    blocks = quantized(weights(0, 4, 64), "Q8_0")
    metadata = {"comfy.gguf.orig_shape.b": [2, 2, 6], "acestep.convrot_map": "a:16", "note": "kept"}
    source = save_gguf(tmp_path / "m.gguf", {"a": blocks, "b": VALUES}, metadata)
    togguf("convert", source, "-o", tmp_path / "out.gguf", "-t", "f32")
    result = Gguf(tmp_path / "out.gguf")
    expected = unrotate(dequantize(*blocks), 16)
    np.testing.assert_allclose(result.tensors["a"].values, expected, atol=1e-6)
    assert np.array_equal(result.tensors["b"].values, VALUES.reshape(2, 2, 6))
    assert result.metadata["note"] == "kept" and "acestep.convrot_map" not in result.metadata


@pytest.mark.parametrize(
    "metadata",
    [
        {"comfy.gguf.orig_shape.a": [5, 5]},
        {"acestep.convrot_map": "a:4"},
        {"acestep.convrot_map": "b:4"},
        {"general.alignment": 24},
    ],
    ids=str,
)
def test_gguf_keys_that_do_not_fit(metadata, tmp_path):
    assert_refused(save_gguf(tmp_path / "m.gguf", {"a": VALUES}, metadata), "malformed", "m.gguf")


def test_gguf_that_only_some_loaders_take(tmp_path):
    tensors = {"n" * 100: VALUES.reshape(1, 2, 2, 3, 2)}
    decoded, _ = decode(save_gguf(tmp_path / "m.gguf", tensors))
    assert np.array_equal(decoded["n" * 100], tensors["n" * 100])


def test_split_gguf_opens_from_any_file(tmp_path):
    tensors = {name: weights(seed, 4, 8) for seed, name in enumerate("abc")}
    save_gguf(tmp_path / "m.gguf", tensors, split_max_tensors=1, small_first_shard=True)
    shards = sorted(tmp_path.iterdir())
    assert len(shards) == 4
    for source in (shards[0], shards[2], tmp_path):
        decoded, _ = decode(source)
        assert all(np.array_equal(decoded[name], tensors[name]) for name in tensors)
    assert_refused(shards[1].rename(tmp_path / "renamed.gguf"), "truncated", "one of 4")
    assert_refused(shards[0], "truncated", shards[1].name)


@pytest.mark.parametrize("container", ["safetensors", "gguf", "pytorch"])
def test_file_cut_anywhere_is_reported_as_truncated(container, tmp_path):
    path = tmp_path / "download"
    if container == "pytorch":
        save_torch(path, STATE)
    else:
        (save_gguf if container == "gguf" else save_safetensors)(path, {"a.weight": VALUES})
    content = path.read_bytes()
    for size in (0, 7, 20, 60, len(content) - 50, len(content) - 1):
        path.write_bytes(content[:size])
        assert_refused(path, "truncated", path)
    if container != "pytorch":
        assert_refused(path, "truncated", len(content), len(content) - 1)


def test_an_old_pickle_protocol_is_not_reported_as_damage(tmp_path):
    path = save_torch(tmp_path / "old.pt", {"a": dense("0", weights(0, 4))}, protocol=1)
    assert_refused(path, "unsupported", "protocol 0 or 1")
