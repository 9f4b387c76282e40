"""The codes and scales of int8, int8-convrot and fp8 outputs."""

import numpy as np
import pytest
from layers import MAKERS, unrotate
from ml_dtypes import float8_e4m3fn
from planning import BF16, DOWN, FLUX, PROJ, QKV, int8, tensors
from scaled_layers import (
    TYPES,
    Layer,
    assert_quantized,
    assert_same_layer,
    convert,
    layer_of,
    quantize,
    quantized_names,
)
from support import json_blob, relative_rmse, report, save_safetensors, togguf, weights

STEM = QKV.removesuffix("weight")


def save_flux(folder, changes):
    return save_safetensors(folder / "in.safetensors", tensors(FLUX) | changes)


# Several chunks that do not end with a row, rows longer than a chunk, and rows of no whole vector.
@pytest.mark.parametrize("type_name", TYPES)
@pytest.mark.parametrize(
    ("shape", "group"), [((200, 768), 256), ((3, 70016), 64), ((90, 48), 16), ((70, 37), None)]
)
def test_layers_are_quantized_by_their_peaks(tmp_path, type_name, shape, group):
    values = weights(1, *shape)
    written = convert(save_flux(tmp_path, {QKV: values}), type_name)
    if type_name == "int8-convrot" and not group:
        type_name = "int8"
    assert_quantized(layer_of(written, QKV), values, type_name, group)


def test_fp8_rounds_every_magnitude_to_nearest_even(tmp_path):
    every = np.arange(1 << 16, dtype=np.uint16).view(np.float16).astype(np.float32)
    values = np.where(np.abs(every) <= 448, every, 0).reshape(256, 256)
    layer = layer_of(
        convert(save_flux(tmp_path, {QKV: values}), "fp8", "--allow", "zero-tail"), QKV
    )
    assert layer.scale == 1
    assert layer.codes.tobytes() == values.astype(float8_e4m3fn).tobytes()


@pytest.mark.parametrize("type_name", TYPES)
@pytest.mark.parametrize("shape", [(100, 768), (2, 70144)])
def test_best_effort_lowers_the_error_with_the_same_bytes_everywhere(tmp_path, type_name, shape):
    values = weights(2, *shape)
    source, output = save_flux(tmp_path, {QKV: values}), tmp_path / "out.safetensors"
    layer = layer_of(convert(source, type_name, "--effort", "best", "-j", 3), QKV)
    usual = quantize(values, type_name).values
    assert relative_rmse(layer.values, values) < relative_rmse(usual, values) * 0.9999
    if type_name != "fp8":
        errors = [np.linalg.norm(decoded - values, axis=1) for decoded in (layer.values, usual)]
        assert (errors[0] <= errors[1] * 1.00001).all() and layer.codes.min() >= -127
    first = output.read_bytes()
    options = ["-t", type_name, "--effort", "best", "-j", 1, "-f", "-o", output]
    togguf("convert", source, *options, env={"TOGGUF_ISA": "portable"})
    assert output.read_bytes() == first


@pytest.mark.parametrize("type_name", TYPES)
@pytest.mark.parametrize("effort", ["normal", "best"])
def test_zero_tiny_and_huge_rows(tmp_path, type_name, effort):
    values = weights(3, 8, 256) * np.float32([0, 1e-41, 1e-32, 1e-12, 1, 1e12, 1e30, 1e35])[:, None]
    changes = {QKV: values, PROJ: np.zeros((64, 256), BF16)}
    written = convert(save_flux(tmp_path, changes), type_name, "--effort", effort)
    layer, zeros = layer_of(written, QKV), layer_of(written, PROJ)
    for scale in layer.scale, zeros.scale:
        assert np.isfinite(scale).all() and (scale >= np.finfo(np.float32).tiny).all()
    assert not zeros.values.any() and not layer.values[0].any()
    # fp8 has one scale, so only the largest rows keep their precision.
    for row in [7] if type_name == "fp8" else range(2, 8):
        limit = 0.04 if type_name == "fp8" else 0.02
        assert relative_rmse(layer.values[row], values[row]) < limit


@pytest.mark.parametrize("type_name", TYPES)
@pytest.mark.parametrize("peak", [3e38, 1e-37])
def test_a_layer_beyond_the_range_of_a_scale_stays_in_floats(tmp_path, type_name, peak):
    values = (np.sign(weights(4, 64, 256)) * np.float32(peak)).astype(BF16)
    source = save_flux(tmp_path, {PROJ: values})
    written = convert(source, type_name)
    assert written[PROJ].tobytes() == values.tobytes()
    assert quantized_names(written) == {QKV, DOWN}
    assert_quantized(layer_of(written, QKV), tensors(FLUX)[QKV], type_name)


@pytest.mark.parametrize("type_name", TYPES)
def test_non_finite_values(tmp_path, type_name):
    values = weights(5, 64, 256)
    values[3, 7], values[9, 0] = np.nan, -np.inf
    source = save_flux(tmp_path, {QKV: values})
    refused = togguf("convert", source, "-t", type_name, status=None)
    assert refused.returncode != 0 and QKV in refused.stderr and "[3, 7]" in refused.stderr
    assert list(tmp_path.iterdir()) == [source]

    zeroed = layer_of(convert(source, type_name, "--non-finite", "zero"), QKV)
    assert_quantized(zeroed, np.where(np.isfinite(values), values, 0), type_name)
    options = ["-t", type_name, "--non-finite", "keep", "--effort", "best"]
    plan = report("convert", source, *options)["outputs"][0]["tensors"]
    assert {entry["name"]: entry["type"] for entry in plan}[QKV] == "BF16"


@pytest.mark.parametrize(
    ("type_name", "config", "shape"),
    [
        ("int8", {}, (300, 256)),
        ("int8", {}, (2, 70000)),
        ("int8-convrot", {"convrot": True, "convrot_groupsize": 256}, (100, 768)),
        ("int8-convrot", {"convrot": True, "convrot_groupsize": 64}, (64, 256)),
    ],
)
def test_int8_codes_are_kept(tmp_path, type_name, config, shape):
    # The second is a protected layer.
    layers = int8(QKV, *shape, **config) | int8("final_layer.linear.weight", 64, 256, **config)
    layers[QKV][0] //= 4  # a row that does not reach the largest code
    written = convert(save_flux(tmp_path, layers), type_name, "--effort", "best")
    for name in QKV, "final_layer.linear.weight":
        assert_same_layer(layer_of(written, name), layer_of(layers, name))


def test_one_int8_scale_is_written_for_each_row(tmp_path):
    layers = int8(QKV, 300, 256) | {QKV + "_scale": np.float32(0.003)}
    layer = layer_of(convert(save_flux(tmp_path, layers), "int8"), QKV)
    assert np.array_equal(layer.codes, layers[QKV])
    assert np.array_equal(layer.scale, np.full((300, 1), 0.003, np.float32))


@pytest.mark.parametrize(("group", "type_name"), [(256, "int8"), (128, "int8-convrot")])
def test_another_rotation_is_undone_first(tmp_path, group, type_name):
    layers = int8(QKV, 64, 256, convrot=True, convrot_groupsize=group)
    layer = layer_of(convert(save_flux(tmp_path, layers), type_name), QKV)
    true = unrotate(layers[QKV] * layers[QKV + "_scale"], group)
    assert layer.config == quantize(true, type_name).config
    assert relative_rmse(layer.values, true) < 0.01


@pytest.mark.parametrize("source_format", ["w4a4", "w3a8", "w6a8"])
def test_narrower_convrot_codes_fit_int8_exactly(tmp_path, source_format):
    stored, values = MAKERS[source_format][1](np.random.default_rng(7), (8, 256))
    source = save_flux(tmp_path, {STEM + name: tensor for name, tensor in stored.items()})
    assert relative_rmse(layer_of(convert(source, "int8-convrot"), QKV).values, values) < 1e-6


def test_an_adapter_changes_only_the_codes_of_its_own_layers(tmp_path):
    rotated = {"convrot": True, "convrot_groupsize": 256}
    layers = int8(QKV, 64, 256, **rotated) | int8(PROJ, 64, 256, **rotated)
    layers["img_in.weight"] = weights(8, 256, 64)
    pairs, merged = {}, {}
    for name, base in (QKV, layer_of(layers, QKV).values), ("img_in.weight", weights(8, 256, 64)):
        up, down = weights(9, len(base), 4, scale=0.2), weights(10, 4, base.shape[1], scale=0.2)
        stem = "diffusion_model." + name.removesuffix("weight")
        pairs |= {stem + "lora_B.weight": up, stem + "lora_A.weight": down}
        merged[name] = base + up @ down
    adapter = save_safetensors(tmp_path / "lora.safetensors", pairs)
    written = convert(save_flux(tmp_path, layers), "int8-convrot", "--lora", adapter)
    assert_quantized(layer_of(written, QKV), merged[QKV], "int8-convrot")
    assert relative_rmse(written["img_in.weight"], merged["img_in.weight"]) < 1e-6
    assert_same_layer(layer_of(written, PROJ), layer_of(layers, PROJ))


def test_every_source_format_is_decoded(tmp_path):
    stored, expected = {}, {}
    for block, (_, make) in enumerate(MAKERS.values()):
        stem = f"double_blocks.{block}.img_attn.qkv."
        layer, expected[stem + "weight"] = make(np.random.default_rng(block), (64, 256))
        stored |= {stem + name: tensor for name, tensor in layer.items()}
    source = save_flux(tmp_path, stored)
    for type_name in TYPES:
        written = convert(source, type_name)
        for name, values in expected.items():
            limit = relative_rmse(quantize(values, type_name).values, values) * 1.01 + 1e-6
            assert relative_rmse(layer_of(written, name).values, values) < limit, name


@pytest.mark.parametrize("columns", [256, 70016])
def test_q8_0_that_was_repacked_goes_back_to_the_same_codes(tmp_path, columns):
    layers = int8(QKV, 3, columns)
    layers[QKV][0] //= 4
    repacked = tmp_path / "repacked.gguf"
    togguf("convert", save_flux(tmp_path, layers), "-t", "q8_0", "-o", repacked)
    written = convert(repacked, "int8")
    expected = layer_of(layers, QKV)
    expected.scale = expected.scale.astype(np.float16).astype(np.float32)
    assert_same_layer(layer_of(written, QKV), expected)
    # This one was quantized block by block, so its rows have no scale to keep.
    assert relative_rmse(layer_of(written, PROJ).values, tensors(FLUX)[PROJ]) < 0.02


@pytest.mark.parametrize("spelling", ["comfy_quant", "scaled_fp8", "plain"])
def test_fp8_codes_are_kept_with_the_scale_of_their_input(tmp_path, spelling):
    codes = np.random.default_rng(6).normal(0, 0.5, (300, 256)).astype(float8_e4m3fn)
    scale, input_scale = np.float32(0.0013), np.float32(0.07)
    config = {"format": "float8_e4m3fn", "full_precision_matrix_mult": True}
    sidecars = {
        "comfy_quant": {
            STEM + "weight_scale": scale,
            STEM + "input_scale": input_scale,
            STEM + "comfy_quant": json_blob(config),
        },
        "scaled_fp8": {
            STEM + "scale_weight": scale.reshape(1),
            STEM + "scale_input": input_scale.reshape(1),
            "scaled_fp8": np.zeros(2, float8_e4m3fn),
        },
        "plain": {},
    }[spelling]
    source = save_flux(tmp_path, {QKV: codes} | sidecars)
    written = convert(source, "fp8")
    dropped = {entry["name"] for entry in report("convert", source, "-nt", "fp8")["dropped"]}
    assert dropped == sidecars.keys() & {"scaled_fp8"}
    if spelling == "plain":
        scale, input_scale, config = np.float32(1), None, {"format": "float8_e4m3fn"}
    assert_same_layer(layer_of(written, QKV), Layer(codes, np.array(scale), config))
    assert written.get(STEM + "input_scale") == input_scale
    assert not any("scale_" in name or "scaled_" in name for name in written)
