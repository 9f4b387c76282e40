"""Quantized layers: every format's values, how a layer is declared, and what is refused."""

import json

import numpy as np
import pytest
from layers import MAKERS, config, layer, unrotate
from ml_dtypes import bfloat16, float8_e4m3fn, float8_e5m2, float8_e8m0fnu
from reading import assert_refused, decode
from support import DTYPES, Gguf, json_blob, notice_codes, report, save_safetensors, weights

STEM = "blocks.0.proj."
WEIGHT = STEM + "weight"


@pytest.fixture
def save(tmp_path):
    def write(tensors, table=None):
        metadata = table and {"_quantization_metadata": json.dumps({"layers": table})}
        return save_safetensors(tmp_path / "model.safetensors", tensors, metadata)

    return write


def named(**tensors):
    return {STEM + name: tensor for name, tensor in tensors.items()}


def assert_close(values, expected):
    assert values.shape == expected.shape
    assert (np.abs(values - expected) <= 1e-5 * np.abs(expected).max(-1, keepdims=True)).all()


# togguf decodes 65,536 values at a time. With these shapes, such a chunk ends inside a row, a tile
# or an expert, and the last shape has rows that are longer than a chunk.
@pytest.mark.parametrize("shape", [(2, 32), (150, 1056), (3, 70, 480), (2, 70016)], ids=str)
def test_every_format_gives_its_values(shape, save):
    made = {kind: layer(kind, shape, f"{kind}.") for kind in MAKERS}
    tensors, document = decode(save({k: v for each, _ in made.values() for k, v in each.items()}))
    sources = {item["name"]: item["source"] for item in document["outputs"][0]["tensors"]}
    assert sources == {f"{kind}.weight": source for kind, (source, _) in MAKERS.items()}
    for kind, (_, expected) in made.items():
        assert_close(tensors[f"{kind}.weight"], expected)


@pytest.mark.parametrize("kind", ["nvfp4", "w4a8", "fp4"])
def test_scales_that_are_read_in_several_parts(kind, save):
    tensors, expected = layer(kind, (150, 20480))
    assert_close(decode(save(tensors))[0][WEIGHT], expected)


@pytest.mark.parametrize("kind", ["mxfp8", "nvfp4", "nf4-nested", "fp4"])
@pytest.mark.parametrize("shape", [(1, 1), (261, 333), (3, 45, 777)], ids=str)
def test_shapes_that_fit_no_block(kind, shape, save):
    tensors, expected = layer(kind, shape)
    assert np.array_equal(decode(save(tensors))[0][WEIGHT], expected)


def test_bias_and_smoothing_reveal_a_padded_shape(save):
    tensors, expected = layer("nvfp4", (20, 40))
    tensors |= named(bias=weights(0, 20), **config(format="nvfp4"))
    assert np.array_equal(decode(save(tensors))[0][WEIGHT], expected)


def test_1d_scale_of_a_square_weight_is_per_row(save):
    tensors, expected = layer("int8-rows-flat", (32, 32))
    assert np.array_equal(decode(save(tensors))[0][WEIGHT], expected)


def test_convolution_with_a_scale_per_channel(save):
    codes = np.arange(-54, 54, dtype=np.int8).reshape(4, 3, 3, 3)
    scale = weights(0, 4, 1, 1, 1)
    tensors, _ = decode(save(named(weight=codes, weight_scale=scale)))
    assert np.array_equal(tensors[WEIGHT], codes * scale)


def test_fp8_in_plain_bytes_takes_the_declared_type(save):
    codes = weights(0, 4, 8, scale=900).astype(float8_e5m2)
    tensors = named(weight=codes.view(np.uint8), weight_scale=np.float16(0.5))
    tensors |= named(**config(format="float8_e5m2"))
    assert np.array_equal(decode(save(tensors))[0][WEIGHT], codes.astype(np.float32) / 2)


@pytest.mark.parametrize("dtype", [float8_e4m3fn, bfloat16])
def test_legacy_marker_scales_any_float(dtype, save):
    codes = weights(0, 4, 8, scale=10).astype(dtype)
    extras = {"scaled_fp8": np.zeros(0, float8_e4m3fn), STEM + "scale_input": np.float32(3)}
    tensors, document = decode(save(named(weight=codes, scale_weight=np.float32(0.25)) | extras))
    assert tensors.keys() == {WEIGHT}
    assert np.array_equal(tensors[WEIGHT], codes.astype(np.float32) / 4)
    assert {item["name"] for item in document["dropped"]} == extras.keys()


def test_declared_fp8_without_a_scale_warns(save):
    codes = weights(0, 4, 8, scale=1).astype(float8_e4m3fn)
    tensors, document = decode(save(named(weight=codes, **config(format="float8_e4m3fn"))))
    assert np.array_equal(tensors[WEIGHT], codes.astype(np.float32))
    assert "missing-scale" in notice_codes(document)


ROTATED = {"format": "int8_tensorwise", "convrot": True, "convrot_groupsize": 16}
UNROTATED = json_blob({"format": "int8_tensorwise"})


@pytest.mark.parametrize(
    ("blob", "table"),
    [
        (json_blob({"quarot": True, "quarot_groupsize": 16}), None),
        (json_blob({"convrot": True, "params": {"convrot": False, "convrot_groupsize": 16}}), None),
        (np.frombuffer(b"{" + json.dumps(ROTATED).encode() + b"}", np.uint8), None),
        (UNROTATED, {"blocks.0.proj": ROTATED}),
        (UNROTATED, {"model.diffusion_model.blocks.0.proj": ROTATED}),
    ],
    ids=["quarot", "params", "doubled-braces", "table-wins", "table-with-a-stripped-prefix"],
)
def test_every_way_to_declare_a_rotation(blob, table, save):
    tensors, stored = layer("int8-rows", (4, 64))
    decoded, _ = decode(save(tensors | named(comfy_quant=blob), table))
    assert_close(decoded[WEIGHT], unrotate(stored, 16))


def test_table_that_matches_no_layer_is_refused(save):
    source = save(layer("int8-rows", (4, 64))[0], {"renamed.0.proj": ROTATED})
    assert_refused(source, "malformed", WEIGHT, "renamed.0.proj")


@pytest.mark.parametrize(
    ("scale", "action"),
    [(0.01, "repack"), (65504, "repack"), (65520, "cast"), (3e-7, "cast"), (0, "repack")],
)
def test_repack_needs_scales_that_f16_holds(scale, action, save, tmp_path):
    codes = np.random.default_rng(0).integers(-128, 128, (64, 64)).astype(np.int8)
    source = save(named(weight=codes, weight_scale=np.full((64, 1), scale, np.float32)))
    document = report("convert", source, tmp_path / "out.gguf")
    assert document["outputs"][0]["tensors"][0]["action"] == action
    values = Gguf(tmp_path / "out.gguf").tensors[WEIGHT].values
    np.testing.assert_allclose(values, codes * np.float32(scale), rtol=2**-8)


def test_repack_keeps_the_codes_of_tiles(save, tmp_path):
    tensors, _ = layer("int8-tiles", (150, 1056))
    report("convert", save(tensors), tmp_path / "out.gguf")
    blocks = Gguf(tmp_path / "out.gguf").tensors[WEIGHT].data.reshape(150, 33, 34)
    assert blocks[..., 2:].tobytes() == tensors[WEIGHT].tobytes()
    scales = tensors[STEM + "weight_scale"].astype(np.float16).repeat(2, axis=0)
    assert blocks[..., :2].tobytes() == scales.tobytes()


@pytest.mark.parametrize("bad", [np.nan, np.inf])
@pytest.mark.parametrize(
    ("kind", "sidecar"),
    [
        ("int8-rows", "weight_scale"),
        ("int8-regular", "weight_scale"),
        ("w4a8", "weight_s_rel"),
        ("awq", "weight_zeros"),
    ],
)
def test_scale_that_is_not_finite_never_passes(kind, sidecar, bad, save, tmp_path):
    tensors, _ = layer(kind, (64, 64))
    tensors[STEM + sidecar] = tensors[STEM + sidecar].astype(np.float32)
    tensors[STEM + sidecar][1, 0] = bad
    error = report("convert", save(tensors), tmp_path / "out.gguf", status=1)["error"]
    assert error["code"] == "non-finite" and WEIGHT in error["message"]


def test_f64_beyond_f32_is_refused(save):
    assert_refused(save({WEIGHT: np.array([[1.0, 1e300]])}), "unsupported", WEIGHT, "1e+300")


@pytest.mark.parametrize(
    "kind", ["int8-regular", "mxfp8", "nvfp4", "w4a4", "w3a8", "w5a8", "w6a8", "awq", "fp4"]
)
def test_missing_or_wrong_sized_sidecar_is_refused(kind, save):
    tensors, _ = layer(kind, (6, 64))
    for name in tensors:
        if name == WEIGHT or any(word in name for word in ("comfy", "state", "pre_quant")):
            continue
        assert_refused(save({k: v for k, v in tensors.items() if k != name}), "malformed", name)
        longer = np.resize(tensors[name], np.size(tensors[name]) + 1)
        assert_refused(save(tensors | {name: longer}), "malformed", WEIGHT, name)


@pytest.mark.parametrize(
    ("changes", "code", "word"),
    [
        (dict(weight_scale=weights(0, 4, 2)), "malformed", "[4, 2]"),
        (dict(weight_scale=weights(0, 96)), "malformed", "[96]"),
        (dict(weight_scale=np.ones((6, 1), np.int32)), "malformed", "I32"),
        (dict(weight_scale=None), "malformed", "missing"),
        (dict(scale_weight=np.float32(1)), "unsupported", "scale_weight"),
        (dict(weight_zero_point=np.int8(3)), "unsupported", "compressed-tensors"),
        (dict(weight=weights(0, 6, 96)), "unsupported", "weight_scale"),
        (dict(weight=None), "unsupported", "weight_scale"),
        (dict(comfy_quant=np.frombuffer(b'{"convrot": tr', np.uint8)), "malformed", "comfy_quant"),
        (config(convrot="yes"), "malformed", "convrot"),
        (config(convrot=True, convrot_groupsize=64), "malformed", "does not divide"),
        (config(convrot=True, convrot_groupsize=48), "unsupported", "power of two"),
        (config(format="int4_tensorwise"), "unsupported", "int4_tensorwise"),
        (config(format="mxfp8"), "malformed", "mxfp8"),
    ],
)
def test_faulty_int8_layer_is_refused(changes, code, word, save):
    tensors = layer("int8-rows", (6, 96))[0] | named(**changes)
    source = save({name: tensor for name, tensor in tensors.items() if tensor is not None})
    assert_refused(source, code, source, STEM, word)


@pytest.mark.parametrize(
    ("sidecar", "word"),
    [
        ("wscales", "Nunchaku"),
        ("SCB", "bitsandbytes"),
        ("scale", "scale"),
    ],
)
def test_sidecar_of_an_unsupported_format_is_refused_by_name(sidecar, word, save):
    tensors = named(weight=np.ones((4, 4), float8_e4m3fn), **{sidecar: weights(0, 4)})
    assert_refused(save(tensors), "unsupported", STEM + sidecar, word)


def test_undeclared_nvfp4_is_not_guessed(save):
    tensors, _ = layer("nvfp4", (128, 64))
    del tensors[STEM + "comfy_quant"]
    assert_refused(save(tensors), "unsupported", WEIGHT, "ModelOpt")


def test_undeclared_mxfp8_is_not_guessed(save, monkeypatch):
    monkeypatch.setitem(DTYPES, "F8_E8M0", float8_e8m0fnu)
    tensors, _ = layer("mxfp8", (128, 128))
    del tensors[STEM + "comfy_quant"]
    tensors[STEM + "weight_scale"] = tensors[STEM + "weight_scale"].view(float8_e8m0fnu)
    assert_refused(save(tensors), "unsupported", WEIGHT, "MXFP8")


def test_parameters_named_scale_are_kept(save):
    names = ["norm.scale", "norm.weight", "block.scale_shift_table", "gate.input_scale"]
    assert decode(save({name: weights(0, 8) for name in names}))[0].keys() == set(names)
