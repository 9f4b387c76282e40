"""`togguf verify` without --source. The files come from gguf-py, as another converter's would."""

import struct

import gguf
import numpy as np
import pytest
from containers import quantized, save_gguf
from support import notice_codes, report, save_safetensors, togguf, weights
from verify_support import FLUX, QKV, T5, faults, stored_data


@pytest.fixture
def path(tmp_path):
    return tmp_path / "m.gguf"


def test_a_correct_file_passes_without_a_notice(path):
    save_gguf(path, {**FLUX, QKV: quantized(FLUX[QKV], "Q4_0")})
    assert report("verify", path, "--strict") == {
        "schema": 1,
        "input": str(path),
        "ok": True,
        "family": "flux1",
        "tensor_count": len(FLUX),
        "notices": [],
    }
    result = togguf("verify", path)
    assert "passed" in result.stdout and result.stderr == ""
    assert togguf("verify", path, "-q").stdout == ""


@pytest.mark.parametrize("size", [0, 3, 20, 100, 5000, -1000])
def test_a_file_cut_short_is_damaged(path, size):
    path.write_bytes(save_gguf(path, FLUX).read_bytes()[:size])
    assert list(faults(path)) == ["damaged"]


def test_what_cannot_be_checked_is_not_a_failed_gate(tmp_path, path):
    assert report("verify", path, status=1)["error"]["code"] == "io"
    checkpoint = save_safetensors(tmp_path / "m.safetensors", FLUX)
    assert "--source" in togguf("verify", checkpoint, status=1).stderr
    save_gguf(path, FLUX)
    togguf("verify", path, "--source", tmp_path / "absent", status=1)
    assert "--source" in togguf("verify", path, "--max-error", 0.1, status=2).stderr


def test_data_out_of_the_headers_order_breaks_ggmls_rule(path):
    tensors = {**FLUX, "a.bias": weights(0, 8), "b.bias": weights(1, 8)}
    content = bytearray(save_gguf(path, tensors).read_bytes())
    a, b = (content.index(name) + len(name) + 4 + 8 + 4 for name in (b"a.bias", b"b.bias"))
    content[a : a + 8], content[b : b + 8] = content[b : b + 8], content[a : a + 8]
    path.write_bytes(content)
    assert "'a.bias'" in faults(path)["bad-layout"]


def test_a_gap_in_the_data_breaks_ggmls_rule(path):
    content = bytearray(save_gguf(path, {**FLUX, "a.bias": weights(0, 8)}).read_bytes())
    at = content.index(b"a.bias") + len("a.bias") + 4 + 8 + 4
    struct.pack_into("<Q", content, at, struct.unpack_from("<Q", content, at)[0] + 32)
    path.write_bytes(content + content[-32:])
    assert "'a.bias'" in faults(path)["bad-layout"]


def test_missing_padding_and_trailing_bytes_are_warnings(path):
    content = save_gguf(path, {**FLUX, "a.bias": weights(0, 3)}).read_bytes()
    for changed, code in (
        (content[:-20], "unusual-layout"),
        (content + b"x" * 99, "trailing-bytes"),
    ):
        path.write_bytes(changed)
        assert notice_codes(report("verify", path)) == [code]


@pytest.mark.parametrize("type_name", ["F32", "F16", "BF16"])
def test_non_finite_values_are_counted_and_located(path, type_name):
    values = FLUX[QKV].copy()
    values[700, 3], values[300, 5] = np.inf, np.nan
    message = faults(save_gguf(path, {**FLUX, QKV: quantized(values, type_name)}))["non-finite"]
    assert QKV in message and "2 values" in message and "[300, 5]" in message


@pytest.mark.parametrize(
    ("type_name", "byte"),
    [("Q8_0", 0), ("Q4_1", 2), ("Q4_K", 2), ("Q6_K", 208), ("Q2_K", 82), ("IQ2_XXS", 0)],
)
def test_non_finite_block_scales(path, type_name, byte):
    kind = gguf.GGMLQuantizationType[type_name]
    blocks = np.full(gguf.quant_shape_to_byte_shape((768, 256), kind), 0x12, np.uint8)
    togguf("verify", save_gguf(path, {**FLUX, QKV: (blocks, kind)}), "--strict", "--runtime=sdcpp")
    stored_data(path, QKV)[9, byte : byte + 2] = [0x00, 0x7E]
    assert "[9, 0]" in faults(path)["non-finite"]


def test_many_faults_of_a_kind_are_counted_rather_than_listed(path):
    spoiled = {f"double_blocks.{i}.img_mlp.0.bias": np.full(8, np.nan, "f") for i in range(50)}
    notices = report("verify", save_gguf(path, {**FLUX, **spoiled}), status=3)["notices"]
    assert len(notices) == 9 and "50 tensors" in notices[-1]["message"]


@pytest.mark.parametrize("type_name", ["F16", "Q4_0"])
def test_a_weight_of_zeros_is_suspicious(path, type_name):
    values = np.zeros_like(FLUX[QKV])
    save_gguf(path, {**FLUX, QKV: quantized(values, type_name)})
    (notice,) = report("verify", path)["notices"]
    assert notice["code"] == "all-zero" and QKV in notice["message"]
    assert report("verify", path, "--strict", status=3)["ok"] is False
    values[-1, -1] = 1
    togguf("verify", save_gguf(path, {**FLUX, QKV: quantized(values, type_name)}), "--strict")


def test_zero_biases_and_zero_initialised_layers_are_ordinary(path):
    names = ["final_layer.linear", "single_blocks.0.modulation.lin", "double_blocks.0.img_mod.lin"]
    zeros = {f"{name}.weight": np.zeros((64, 256), np.float32) for name in names}
    zeros["img_in.bias"] = np.zeros(4096, np.float32)
    togguf("verify", save_gguf(path, {**zeros, **FLUX}), "--strict")


@pytest.mark.parametrize("leaf", ["weight_scale", "scale_weight", "comfy_quant"])
def test_a_leftover_scale_fails(path, leaf):
    name = QKV.replace("weight", leaf)
    assert name in faults(save_gguf(path, {**FLUX, name: weights(0, 1)}))["leftover-scale"]


def test_a_leftover_activation_scale_is_a_warning(path):
    save_gguf(path, {**FLUX, QKV.replace("weight", "input_scale"): weights(0, 1)})
    assert notice_codes(report("verify", path)) == ["leftover-marker"]


def test_a_label_that_comfyui_refuses(path):
    save_gguf(path, FLUX, label="flux-dev")
    assert "flux-dev" in faults(path)["unloadable"]
    togguf("verify", path, "--runtime", "sdcpp", "--strict")


@pytest.mark.parametrize(
    ("name", "tensor"),
    [
        ("double_blocks.0.img_attn.norm.key_norm.scale", quantized(weights(0, 128), "Q8_0")),
        ("position_table", quantized(weights(0, 8, 256), "BF16")),
        ("audio_in.conv.weight", quantized(weights(0, 8, 8, 3), "BF16")),
        ("x" * 160 + ".bias", weights(0, 8)),
    ],
    ids=["quantized norm", "BF16 parameter", "BF16 Conv1d", "long name"],
)
def test_a_tensor_that_a_runtime_refuses(path, name, tensor):
    assert name in faults(save_gguf(path, {**FLUX, name: tensor}))["unloadable"]


def test_regrouped_rows_suit_comfyui_only(path):
    name = "patch.conv.weight"
    keys = {f"comfy.gguf.orig_shape.{name}": [32, 32, 3, 3]}
    save_gguf(path, {**FLUX, name: quantized(weights(0, 36, 256), "Q8_0")}, metadata=keys)
    assert notice_codes(report("verify", path)) == ["comfyui-only"]
    togguf("verify", path, "--runtime", "comfyui", "--strict")
    assert name in faults(path, "--runtime", "sdcpp")["unloadable"]


def test_five_dimensions_fail_only_beside_an_array(path):
    tensors = {**FLUX, "patch.conv.weight": weights(0, 8, 4, 1, 2, 2)}
    assert notice_codes(report("verify", save_gguf(path, tensors))) == ["unusual-layout"]
    save_gguf(path, tensors, metadata={"general.tags": ["video"]})
    assert "4 dimensions" in faults(path)["unloadable"]


def test_a_true_shape_must_be_int32(path):
    key = f"comfy.gguf.orig_shape.{QKV}".encode()
    content = bytearray(save_gguf(path, FLUX, metadata={key.decode(): [768, 256]}).read_bytes())
    togguf("verify", path, "--strict")
    content[content.index(key) + len(key) + 4] = gguf.GGUFValueType.UINT32
    path.write_bytes(content)
    assert "INT32" in faults(path)["unloadable"]


def test_an_ace_step_dit_needs_its_config_and_silence_latent(path):
    names = ["decoder.layers.0.self_attn.q_proj.weight", "decoder.time_embed.linear_1.weight"]
    tensors = {name: weights(0, 64, 64) for name in names}
    save_gguf(path, tensors, label="acestep-dit", metadata={"acestep.config_json": "{}"})
    assert "silence_latent" in faults(path)["unloadable"]


def test_our_own_generic_file_is_still_of_an_unknown_family(tmp_path, path):
    source = save_safetensors(tmp_path / "m.safetensors", {"a.0.weight": weights(0, 64, 64)})
    togguf("convert", source, "-o", path)
    assert notice_codes(report("verify", path, "--source", source)) == ["unknown-family"]


def test_a_rotation_that_no_engine_undoes(path):
    save_gguf(path, FLUX, metadata={"acestep.convrot_map": f"{QKV}:256"})
    assert "--rotation undo" in faults(path)["unloadable"]


@pytest.mark.parametrize(
    "name", ["encoder.block.0.layer.0.SelfAttention.k.weight", "enc.blk.0.attn_k.weight"]
)
def test_a_text_encoder_below_8_bits_fails_only_under_strict(path, name):
    rest = {key: T5[key] for key in ("shared.weight", "encoder.final_layer_norm.weight")}
    save_gguf(path, rest | {name: quantized(weights(0, 256, 256), "Q5_1")}, label="t5encoder")
    assert notice_codes(report("verify", path)) == ["text-encoder-low-bits"]
    assert name in togguf("verify", path, "--strict", status=3).stderr
    save_gguf(path, rest | {name: quantized(weights(0, 256, 256), "Q8_0")}, label="t5encoder")
    togguf("verify", path, "--strict")


def test_a_hazard_stored_as_f16_is_a_warning(path):
    name = "encoder.block.0.layer.1.DenseReluDense.wo.weight"
    save_gguf(path, {**T5, name: quantized(T5[name], "F16")}, label="t5encoder")
    (notice,) = report("verify", path)["notices"]
    assert notice["code"] == "f16-activations" and name in notice["message"]


@pytest.mark.parametrize(("label", "keys"), [("flux", {}), ("mamba", {"mamba.block_count": 1})])
def test_an_unknown_family_fails_only_under_strict(path, label, keys):
    save_gguf(path, {"stack.0.mix.weight": weights(0, 64, 64)}, label=label, metadata=keys)
    assert notice_codes(report("verify", path)) == ["not-checked"] * bool(keys) + ["unknown-family"]
    togguf("verify", path, "--strict", status=3)


def qwen(tmp_path, vector, peak):
    """Layer 1 has four large values in its second head, so that head's norm is 2 * peak."""
    tensors = {"model.embed_tokens.weight": weights(0, 64, 2048)}
    for layer in range(2):
        stem = f"model.layers.{layer}.self_attn"
        tensors[f"{stem}.k_proj.weight"] = weights(1, 256, 2048)
        if vector == "k_norm.weight":
            tensors[f"{stem}.q_norm.weight"] = np.ones(128, np.float32)
        values = np.zeros(256 if vector == "k_proj.bias" else 128, np.float32)
        values[-128::32] = peak if layer == 1 else 1
        values[: len(values) - 128 : 32] = 0.9 * values.max()
        tensors[f"{stem}.{vector}"] = values
    return save_safetensors(tmp_path / "qwen.safetensors", tensors), tensors


@pytest.mark.parametrize(("vector", "head"), [("k_proj.bias", 1), ("k_norm.weight", 0)])
def test_large_attention_keys_are_reported_but_not_changed(tmp_path, path, vector, head):
    source, tensors = qwen(tmp_path, vector, 137)
    name = f"model.layers.1.self_attn.{vector}"
    for document in (report("convert", source, "-o", path), report("verify", path)):
        (notice,) = [n for n in document["notices"] if n["code"] == "large-k-norm"]
        for part in (name, f"head {head}", "274", "KV cache"):
            assert part in notice["message"]
    assert stored_data(path, name).tobytes() == tensors[name].tobytes()
    assert "large-k-norm" in notice_codes(report("convert", source, "--dry-run"))


def test_attention_keys_are_measured_for_each_head(tmp_path):
    """The heads have norms of 43 and 48; the whole bias has 65."""
    source, _ = qwen(tmp_path, "k_proj.bias", 24)
    assert "large-k-norm" not in notice_codes(report("convert", source, "--dry-run"))


@pytest.mark.parametrize(("third", "warns"), [(0, False), (1, True), (2, False)])
def test_only_the_keys_of_a_fused_bias_count(path, third, warns):
    bias = np.zeros((3, 128), np.float32)
    bias[third, 70] = 300
    save_gguf(path, {"h.0.attn.c_attn.bias": bias.ravel()})
    assert ("large-k-norm" in notice_codes(report("verify", path))) == warns


def test_a_denoiser_has_no_kv_cache(path):
    gain = {"double_blocks.0.self_attn.k_norm.weight": np.full(128, 99, np.float32)}
    togguf("verify", save_gguf(path, {**FLUX, **gain}), "--strict")
