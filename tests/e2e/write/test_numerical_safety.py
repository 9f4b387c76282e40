"""No finite value becomes NaN or infinity, and no tensor is flushed to zero."""

import gguf
import numpy as np
import pytest
from ml_dtypes import bfloat16
from planning import REST_OF_FLUX, tiny
from support import (
    Gguf,
    json_blob,
    notice_codes,
    relative_rmse,
    report,
    save_safetensors,
    togguf,
    weights,
)

TESTED = "double_blocks.0.img_mlp.0.weight"
BEFORE = "double_blocks.0.img_attn.proj.weight"
AFTER = "double_blocks.0.txt_mlp.0.weight"
# About twice each type's relative RMSE on these weights.
ERRORS = {
    "F16": 0.0006,
    "Q8_0": 0.014,
    "Q6_K": 0.045,
    "Q5_K": 0.085,
    "Q5_1": 0.09,
    "Q5_0": 0.11,
    "Q4_K": 0.17,
    "Q4_1": 0.18,
    "Q4_0": 0.22,
    "IQ4_NL": 0.19,
    "IQ4_XS": 0.19,
    "Q3_K": 0.35,
    "Q2_K": 0.6,
}


def flux(folder, matrix, sidecars=None):
    """A checkpoint with ordinary tensors on both sides of the one under test."""
    tensors = {
        **{name: weights(0, *shape) for name, shape in REST_OF_FLUX.items()},
        "img_in.weight": weights(1, 64, 64),
        BEFORE: weights(2, 64, 256),
        TESTED: matrix,
        **(sidecars or {}),
        AFTER: weights(3, 64, 256),
    }
    return save_safetensors(folder / "m.safetensors", tensors)


def int8_flux(folder, scales):
    codes = np.random.default_rng(4).integers(-128, 128, (64, 256), np.int8)
    scales = (np.ones((64, 1)) * scales).astype(np.float32)
    layer = TESTED.removesuffix(".weight")
    config = json_blob({"format": "int8_tensorwise"})
    sidecars = {f"{layer}.weight_scale": scales, f"{layer}.comfy_quant": config}
    return flux(folder, codes, sidecars), codes * scales


def convert(source, *options):
    output = source.with_name("out.gguf")
    document = report("convert", source, "-o", output, "--force", *options)
    return document, Gguf(output).tensors


def assert_widened(document, tensors, expected):
    assert tensors[TESTED].type == "BF16"
    assert tensors[TESTED].bytes == expected.astype(bfloat16).tobytes()
    assert notice_codes(document) == ["widened"]
    assert TESTED in document["notices"][0]["message"]
    planned = {tensor["name"]: tensor["type"] for tensor in document["outputs"][0]["tensors"]}
    assert planned == {name: tensor.type for name, tensor in tensors.items()}


@pytest.mark.parametrize("value", [1e5, -1e5, 65520])
def test_one_weight_past_f16_widens_its_tensor(tmp_path, value):
    matrix = weights(0, 300, 256)
    matrix[-1, -1] = value
    document, tensors = convert(flux(tmp_path, matrix), "-t", "f16", "--verify")
    assert_widened(document, tensors, matrix)
    assert tensors[BEFORE].type == tensors[AFTER].type == "F16"


def test_the_largest_f16_stays_f16(tmp_path):
    matrix = weights(0, 64, 256)
    matrix[0, 0] = 65504
    document, tensors = convert(flux(tmp_path, matrix), "-t", "f16")
    assert tensors[TESTED].bytes == matrix.astype(np.float16).tobytes()
    assert notice_codes(document) == []


@pytest.mark.parametrize("scale", [1e9, 1e-10, 1e30, 1e-30])
@pytest.mark.parametrize("type_name", ERRORS)
def test_weights_past_a_types_scale_become_bf16(tmp_path, type_name, scale):
    matrix = weights(0, 64, 256, scale=scale)
    document, tensors = convert(flux(tmp_path, matrix), "-t", type_name, "--verify")
    assert_widened(document, tensors, matrix)
    assert tensors[BEFORE].type == tensors[AFTER].type == type_name


@pytest.mark.parametrize("type_name", ERRORS)
def test_no_magnitude_is_lost_near_a_types_limits(tmp_path, type_name):
    """Scales rise by factors of sqrt(2) across the limits, for mixed signs and all negative."""
    octaves = [*np.arange(-24, -10, 0.5), *np.arange(12, 30, 0.5)]
    base = weights(0, 8, 256, scale=1)
    tensors = {
        **{name: weights(0, *shape) for name, shape in REST_OF_FLUX.items()},
        "img_in.weight": weights(1, 64, 64),
        BEFORE: weights(2, 64, 256),
    }
    for block, octave in enumerate(octaves):
        scaled = base * np.float32(2.0**octave)
        tensors[f"double_blocks.{block}.img_mlp.0.weight"] = scaled
        tensors[f"double_blocks.{block}.txt_mlp.0.weight"] = -abs(scaled)
    source = save_safetensors(tmp_path / "m.safetensors", tensors)
    _, written = convert(source, "-t", type_name, "--verify")
    tested = [name for name in tensors if "_mlp" in name]
    assert {written[name].type for name in tested} == {type_name, "BF16"}
    for name in tested:
        limit = 2**-8 if "F16" in written[name].type else 1.5 * ERRORS[type_name]
        assert relative_rmse(written[name].values, tensors[name]) < limit, name


def test_a_weight_past_bf16_stays_f32(tmp_path):
    matrix = weights(0, 64, 256)
    matrix[3, 3] = np.finfo(np.float32).max
    _, tensors = convert(flux(tmp_path, matrix), "--verify")
    assert tensors[TESTED].bytes == matrix.tobytes()


def test_a_convolution_widens_to_f32_since_bf16_would_not_load(tmp_path):
    kernel = weights(5, 64, 16, 3, scale=1e6)
    source = flux(tmp_path, weights(0, 64, 256), {"audio_in.conv.weight": kernel})
    _, tensors = convert(source, "-t", "f16", "--verify")
    assert tensors["audio_in.conv.weight"].bytes == kernel.tobytes()


def test_zeros_and_a_few_tiny_rows_widen_nothing(tmp_path):
    fading = weights(0, 64, 256)
    fading[:4] *= 1e-12
    for matrix in (fading, np.zeros_like(fading)):
        document, tensors = convert(flux(tmp_path, matrix), "-t", "q8_0", "--verify")
        assert tensors[TESTED].type == "Q8_0"
        assert notice_codes(document) == []


@pytest.mark.parametrize("type_name", ["auto", "q8_0"])
@pytest.mark.parametrize("scale", [1e-9, 1e6])
def test_int8_scales_outside_f16_are_not_repacked(tmp_path, scale, type_name):
    source, expected = int8_flux(tmp_path, scale)
    document, tensors = convert(source, "-t", type_name, "--verify")
    assert_widened(document, tensors, expected)


def test_one_large_int8_scale_prevents_repacking(tmp_path):
    scales = np.full((64, 1), 1e-3)
    scales[63] = 1e6
    source, expected = int8_flux(tmp_path, scales)
    assert_widened(*convert(source), expected)


@pytest.mark.parametrize("dtype", [bfloat16, np.float16, np.float32])
@pytest.mark.parametrize("type_name", ["auto", "f32", "q8_0", "q4_k"])
def test_nan_is_an_error_on_every_path(tmp_path, dtype, type_name):
    """Under auto, BF16 and F16 are copied without being decoded."""
    matrix = weights(0, 600, 256).astype(dtype)
    matrix[599, 0] = np.inf
    matrix[300, 7] = matrix[300, 9] = np.nan
    source = flux(tmp_path, matrix)
    error = report("convert", source, "-t", type_name, status=1)["error"]
    assert error["code"] == "non-finite"
    for part in (TESTED, "3 values", "[300, 7]", "--non-finite"):
        assert part in error["message"]
    assert list(tmp_path.iterdir()) == [source]


def test_a_nan_int8_scale_is_an_error(tmp_path):
    scales = np.full((64, 1), 1e-3)
    scales[5] = np.nan
    source, _ = int8_flux(tmp_path, scales)
    assert TESTED.removesuffix(".weight") in togguf("convert", source, status=1).stderr
    assert list(tmp_path.iterdir()) == [source]


def test_an_infinite_scale_in_copied_blocks_is_an_error(tmp_path):
    convert(flux(tmp_path, weights(0, 64, 256)), "-t", "q8_0")
    source = tmp_path / "out.gguf"
    tensor = next(t for t in gguf.GGUFReader(source, "r+").tensors if t.name == TESTED)
    tensor.data[2, 34:36] = [0x00, 0x7C]
    error = report("convert", source, "-o", tmp_path / "copy.gguf", status=1)["error"]
    assert error["code"] == "non-finite" and "[2, 32]" in error["message"]


@pytest.mark.parametrize("type_name", ["auto", "f16", "q8_0", "q4_k"])
def test_non_finite_zero_writes_what_zeros_would(tmp_path, type_name):
    matrix = weights(0, 64, 256).astype(bfloat16)
    matrix[1, 2] = matrix[9, 9] = 0
    expected = convert(flux(tmp_path, matrix), "-t", type_name)[1][TESTED].bytes
    matrix[1, 2], matrix[9, 9] = np.nan, -np.inf
    source = flux(tmp_path, matrix)
    document, tensors = convert(source, "-t", type_name, "--non-finite", "zero", "--verify")
    assert tensors[TESTED].bytes == expected
    assert notice_codes(document) == ["non-finite-source"]


@pytest.mark.parametrize("type_name", ["auto", "f16", "q8_0", "q4_k"])
def test_non_finite_keep_leaves_the_tensor_a_float(tmp_path, type_name):
    matrix = weights(0, 64, 256).astype(bfloat16)
    matrix[1, 2], matrix[9, 9] = np.nan, -np.inf
    document, tensors = convert(flux(tmp_path, matrix), "-t", type_name, "--non-finite", "keep")
    assert tensors[TESTED].type in ("BF16", "F16")
    np.testing.assert_allclose(tensors[TESTED].values, matrix.astype(np.float32), atol=1e-7)
    assert "non-finite-source" in notice_codes(document)


@pytest.mark.parametrize("misfits", [1, 3, 40])
def test_planning_again_gives_the_same_bytes_at_every_thread_count(tmp_path, misfits):
    tensors = {
        **{name: weights(0, *shape) for name, shape in REST_OF_FLUX.items()},
        "img_in.weight": weights(1, 64, 64),
        BEFORE: weights(2, 1024, 256),
    }
    for block in range(misfits):
        misfit = weights(block, 600 if block < 3 else 8, 256, scale=1e-12 if block % 2 else 0.02)
        misfit[-1, -1] *= 1 if block % 2 else 1e14
        tensors[f"double_blocks.{block}.img_mlp.0.weight"] = misfit
        tensors[f"double_blocks.{block}.txt_mlp.0.weight"] = weights(block, 64, 256)
    source = save_safetensors(tmp_path / "m.safetensors", tensors)
    contents = set()
    for threads in (1, 2, 3, 8):
        _, written = convert(source, "-t", "q4_k", "-j", threads, "--verify")
        contents.add((tmp_path / "out.gguf").read_bytes())
    assert len(contents) == 1
    for name, expected in tensors.items():
        if "_mlp" in name:
            assert written[name].type == ("BF16" if "img_mlp" in name else "Q4_K")
            assert relative_rmse(written[name].values, expected) < ERRORS["Q4_K"]


def test_strict_refuses_a_widened_tensor_and_leaves_nothing(tmp_path):
    source = flux(tmp_path, weights(0, 64, 256, scale=1e9))
    assert TESTED in togguf("convert", source, "-t", "f16", "--strict", status=3).stderr
    assert list(tmp_path.iterdir()) == [source]


HAZARDS = [f"layers.0.{name}.weight" for name in ("attention.qkv", "attention.out")]
HAZARDS.append("layers.0.feed_forward.w2.weight")
HARMLESS = "layers.0.feed_forward.w1.weight"


@pytest.fixture
def z_image(tmp_path):
    rest = tiny("x_embedder", "t_embedder.mlp.0", "t_embedder.mlp.2", "final_layer.linear")
    rest |= tiny("context_refiner.0.feed_forward.w1")
    tensors = {
        **{name: weights(0, *shape) for name, shape in rest.items()},
        "cap_embedder.1.weight": weights(0, 3840, 8),
        "noise_refiner.0.attention.k_norm.weight": weights(0, 128),
        **{name: weights(1, 256, 256) for name in (*HAZARDS, HARMLESS)},
    }
    return save_safetensors(tmp_path / "z.safetensors", tensors)


def test_hazards_never_become_f16(z_image):
    _, tensors = convert(z_image, "-t", "f16")
    assert [tensors[name].type for name in (*HAZARDS, HARMLESS)] == ["BF16"] * 3 + ["F16"]


def test_quantized_hazards_give_one_note_and_an_option(z_image):
    document, _ = convert(z_image, "-t", "q8_0", "--strict", "--verify")
    (note,) = document["notices"]
    assert (note["level"], note["code"]) == ("note", "f16-activations")
    assert "--safe-activations" in note["message"]
    output = z_image.with_name("out.gguf")
    assert notice_codes(report("verify", output, "--strict")) == ["f16-activations"]

    document, tensors = convert(z_image, "-t", "q8_0", "--safe-activations")
    assert [tensors[name].type for name in (*HAZARDS, HARMLESS)] == ["BF16"] * 3 + ["Q8_0"]
    assert notice_codes(document) == notice_codes(report("verify", output, "--strict")) == []
