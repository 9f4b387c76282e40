"""Damage that leaves a source's header and size as they should be."""

import json
import struct

import adapters
import numpy as np
import pytest
from ml_dtypes import bfloat16, float8_e4m3fn
from planning import FLUX, QKV, refusal, saved, tensors
from support import notice_codes, report, save_safetensors, togguf, weights

MODEL = {f"blocks.{i}.fc.weight": weights(i, 256, 512).astype(bfloat16) for i in range(12)}
KNOWN = ["--arch", "generic"]


def punch(path, start, size):
    content = bytearray(path.read_bytes())
    content[start : start + size] = bytes(size)
    path.write_bytes(content)
    return path


@pytest.mark.parametrize("seed", range(12))
def test_a_hole_anywhere_is_refused(tmp_path, seed):
    rng = np.random.default_rng(seed)
    source = saved(tmp_path, MODEL)
    size = int(rng.choice([1 << 14, 1 << 16, 1 << 20]))
    punch(source, int(rng.integers(1, source.stat().st_size // size - 1)) * size, size)
    options = ["-t", rng.choice(["auto", "q8_0", "q4_k"]), "-j", rng.integers(1, 4)]
    message = refusal(tmp_path, source, *options)["message"]
    assert "'blocks." in message and "--allow zero-tail" in message


def test_a_hole_is_found_by_verify_and_in_an_adapter(tmp_path):
    source, output = saved(tmp_path, MODEL), tmp_path / "out.gguf"
    layer, _ = adapters.lora(np.random.default_rng(0), (256, 512), rank=64)
    adapter = punch(adapters.save_adapter(tmp_path / "a", {"blocks.0.fc": layer}), 98304, 32768)
    assert str(adapter) in refusal(tmp_path, source, "--lora", adapter)["message"]

    togguf("convert", source, "-o", output)
    assert "zero-tail" in notice_codes(report("verify", punch(output, 1 << 20, 1 << 16), status=3))
    togguf("convert", punch(source, 1 << 20, 1 << 16), "-fo", output, "--allow", "zero-tail")
    assert "zero-tail" in notice_codes(report("verify", output, "--source", source, status=3))


def test_many_whole_matrices_of_zeros_are_refused(tmp_path):
    model = MODEL | {name: np.zeros_like(MODEL[name]) for name in list(MODEL)[2:11]}
    assert "zero-tail" in refusal(tmp_path, model)["message"]


def test_zeros_by_design_pass_strict(tmp_path):
    zeros = np.zeros((512, 1024), bfloat16)
    padded = np.concatenate([weights(0, 100, 1024).astype(bfloat16), zeros, zeros])
    model = {"embed_tokens.weight": padded, **MODEL}
    model |= {f"controlnet_blocks.{i}.weight": zeros for i in range(10)}
    model |= {"a.weight": weights(1, 8, 8), "untrained.weight": zeros}
    model |= {"inpaint.weight": np.pad(weights(2, 320, 4, 3, 3), [(0, 0), (0, 60), (0, 0), (0, 0)])}
    model |= {"mask": np.tril(np.ones((1024, 1024), np.float32)), "last.weight": weights(3, 8, 64)}
    togguf("convert", saved(tmp_path, model), "--strict", "--verify", *KNOWN)


def test_a_file_of_nothing_but_zeros_gets_a_warning(tmp_path):
    source = saved(tmp_path, {name: np.zeros_like(values) for name, values in MODEL.items()})
    assert notice_codes(report("convert", source, *KNOWN)) == ["zero-layers"]


@pytest.mark.parametrize("code_type", [np.int8, float8_e4m3fn])
@pytest.mark.parametrize("wide", [bfloat16, np.float16, np.float32])
def test_widened_codes_are_refused(tmp_path, code_type, wide):
    values = weights(0, *FLUX[QKV])
    peak = 127 if code_type == np.int8 else 448
    codes = np.round(values * peak / np.abs(values).max(1, keepdims=True)).astype(code_type)
    message = refusal(tmp_path, tensors(FLUX) | {QKV: codes.astype(wide)})["message"]
    assert QKV in message and "--allow unscaled-codes" in message


def test_tensors_that_share_a_part_of_their_bytes_are_refused(tmp_path):
    content = save_safetensors(
        tmp_path / "m", {"a": weights(0, 64), "b": weights(1, 64)}
    ).read_bytes()
    start = 8 + struct.unpack_from("<Q", content)[0]
    header = json.loads(content[8:start])
    header["b"]["data_offsets"] = [128, 384]
    text = json.dumps(header).encode()
    (tmp_path / "m").write_bytes(struct.pack("<Q", len(text)) + text + content[start:-128])
    assert "--allow overlapping-data" in refusal(tmp_path, tmp_path / "m")["message"]
