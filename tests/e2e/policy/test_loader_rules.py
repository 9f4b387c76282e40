"""Defaults and checks for models that are unknown, incomplete or from another converter."""

import json

import gguf
import ml_dtypes
import numpy as np
import pytest
from containers import save_gguf
from planning import FLUX, QKV, T5, T5_KEY, convert, plan, refusal, tensors
from support import Gguf, notice_codes, relative_rmse, report, togguf, weights

MATRIX = (64, 256)


def flux(blocks):
    """FLUX with that many double blocks."""
    return {
        name.replace("double_blocks.0", f"double_blocks.{block}"): shape
        for name, shape in FLUX.items()
        for block in range(blocks)
    }


def without(shapes, start):
    return {name: shape for name, shape in shapes.items() if not name.startswith(start)}


def messages(document, code):
    return " ".join(notice["message"] for notice in document["notices"] if notice["code"] == code)


def floats(shapes):
    return tensors(shapes, np.float32)


@pytest.mark.parametrize(
    ("lacking", "named"),
    [
        ("final_layer", "final_layer"),
        ("double_blocks.2.img_mlp", "double_blocks.2.img_mlp.2.weight"),
        ("double_blocks.1.img_attn.proj.bias", "double_blocks.1.img_attn.proj.bias"),
        ("double_blocks.1.", "double_blocks.1.*"),
    ],
)
def test_convert_and_verify_name_what_a_known_model_lacks(tmp_path, lacking, named):
    assert plan(tmp_path, tensors(flux(3))).codes == []
    model = tensors(without(flux(3), lacking))
    assert named in refusal(tmp_path, model)["message"]
    planned, _ = convert(tmp_path, model, "--allow", "incomplete-model", "--strict")
    assert planned.notice("incomplete-model")["level"] == "warning"
    assert named in planned.notice("incomplete-model")["message"]
    verdict = report("verify", tmp_path / "out.gguf", status=3)
    assert named in messages(verdict, "incomplete-model")


def test_a_required_name_in_braces_is_shown_without_them(tmp_path):
    family = {"name": "mine", "label": "flux", "detect": ["a.weight"], "requires": ["{b.weight}"]}
    policy = tmp_path / "policy.json"
    policy.write_text(json.dumps({"version": 1, "families": [family]}))
    planned = plan(tmp_path, tensors({"a.weight": MATRIX}), "--policy", policy)
    assert "lacks tensor 'b.weight'" in planned.notice("model-fragment")["message"]


def test_a_layer_that_few_blocks_have_is_not_missing_from_the_others(tmp_path):
    shapes = flux(3) | {"double_blocks.1.extra.weight": MATRIX}
    assert plan(tmp_path, tensors(shapes)).codes == []


@pytest.mark.parametrize("mix", ["auto", "bf16", "q8_0", "q4_k_m"])
def test_a_small_matrix_outside_the_blocks_loads_even_if_it_is_used_bare(tmp_path, mix):
    small, large = "type_embedding.weight", "head.weight"
    model = tensors({small: (3, 256), large: (2048, 1056), "blocks.0.fc.weight": MATRIX})
    _, file = convert(tmp_path, model, "-t", mix)
    assert (file.tensors[small].type, file.tensors[large].type) == ("F32", "BF16")
    assert np.array_equal(file.tensors[small].values, model[small].astype(np.float32))


def test_under_a_budget_such_a_matrix_takes_no_more_room(tmp_path):
    assert plan(tmp_path, tensors(FLUX), "--max-size", "1M").types["img_in.weight"] == "F16"


@pytest.mark.parametrize(
    "table",
    [{"embeddings.word_embeddings.weight": (512, 64)}, {"lookup.weight": (20000, 32)}],
    ids=["by its name", "by its size"],
)
@pytest.mark.parametrize("options", [[], ["--arch", "generic"]])
def test_an_unknown_model_with_a_table_of_tokens_keeps_8_bits(tmp_path, table, options):
    layer = "net_layers.0.dense.weight"
    model = tensors(table | {layer: MATRIX})
    planned = plan(tmp_path, model, "-t", "q4_k_m", *options)
    assert (planned.types[layer], planned.entries[layer]["component"]) == ("BF16", "text-encoder")
    assert "text-encoder-kept" in planned.codes
    assert plan(tmp_path, model, "--text-encoder-type", "q4_0", *options).types[layer] == "Q4_0"

    model |= tensors({"t_embedder.mlp.0.weight": MATRIX})
    assert plan(tmp_path, model, "-t", "q4_0", *options).types[layer] == "Q4_0"


def test_the_note_on_an_fp8_encoder_gives_its_sizes_and_the_remedy(tmp_path):

    model = tensors(T5, ml_dtypes.float8_e4m3fn)
    note = plan(tmp_path, model, "-t", "q4_k_m").notice("text-encoder-kept")["message"]
    values = (96 + 64 + 64) * 256
    assert f"{values / 1000:.1f} kB to {2 * values / 1000:.1f} kB" in note and "-t q8_0" in note


def test_the_q5_0_note_names_only_the_gpus_that_have_no_integer_kernel_for_it(tmp_path):
    planned = plan(tmp_path, tensors(T5), "--tensor-type", "wo=q5_0", "--text-encoder-type", "q5_0")
    note = planned.notice("f16-activations")["message"]
    assert "Vega 10" in note and "CDNA" not in note


Z_IMAGE = {"cap_embedder.1.weight": MATRIX, "noise_refiner.0.attention.k_norm.weight": (8,)}
WAN = {"blocks.0.self_attn.norm_q.weight": (8,), "patch_embedding.bias": (8,)}
SDXL = {"input_blocks.0.0.weight": (8, 4, 3, 3), "label_emb.0.0.weight": MATRIX}


@pytest.mark.parametrize(
    ("model", "name", "stored", "original"),
    [
        (Z_IMAGE, "x_pad_token", (64,), (1, 64)),
        (WAN, "head.modulation", (2, 8), (1, 2, 8)),
        (
            WAN | {"head.modulation": (1, 2, 8)},
            "patch_embedding.weight",
            (32, 1, 2, 2),
            (8, 4, 1, 2, 2),
        ),
        (SDXL, "input_blocks.4.1.proj_in.weight", (64, 64, 1, 1), (64, 64)),
    ],
)
def test_a_shape_that_another_converter_changed_is_restored(
    tmp_path, model, name, stored, original
):
    source = floats(model | {name: stored})
    path = save_gguf(tmp_path / "foreign.gguf", source)
    assert name in messages(report("verify", path, status=3), "unloadable")

    planned, file = convert(tmp_path, path, "-t", "f32", "--verify")
    assert np.array_equal(file.tensors[name].values, source[name].reshape(original))
    assert name in planned.notice("repaired")["message"]
    togguf("verify", tmp_path / "out.gguf", "--source", path)


LLAMA_CPP = {"token_embd.weight": MATRIX, "blk.0.attn_norm.weight": (256,)}


def test_an_architecture_that_comfyui_refuses_is_reported(tmp_path):
    keys = {"qwen2.block_count": 1}
    path = save_gguf(tmp_path / "in.gguf", floats(LLAMA_CPP), label="qwen2", metadata=keys)
    assert plan(tmp_path, path).notice("runtime-limit")["level"] == "note"
    notice = plan(tmp_path, path, "--runtime", "comfyui").notice("runtime-conflict")
    assert notice["level"] == "warning" and "'qwen2'" in notice["message"]
    assert "not-checked" in notice_codes(report("verify", path))
    assert "qwen2" in messages(report("verify", path, "--runtime=comfyui", status=3), "unloadable")


def test_a_vision_projector_passes_verify_and_keeps_its_architecture(tmp_path):
    model = floats({"v.patch_embd.weight": (8, 3, 14, 14), "v.blk.0.ffn_up.weight": MATRIX})
    keys = {"general.type": "mmproj", "clip.vision.block_count": 1}
    path = save_gguf(tmp_path / "mmproj.gguf", model, label="clip", metadata=keys)
    assert notice_codes(report("verify", path, "--strict")) == ["not-checked"]
    _, file = convert(tmp_path, path, "-t", "q8_0", "--verify")
    assert file.metadata["general.architecture"] == "clip"


@pytest.mark.parametrize(
    ("kind", "code", "status"), [("IQ3_S", "slow-type", 0), ("Q8_K", "unloadable", 3)]
)
def test_verify_knows_which_types_comfyui_decodes(tmp_path, kind, code, status):
    ggml_type = gguf.GGMLQuantizationType[kind]
    blocks = np.ones((64, gguf.GGML_QUANT_SIZES[ggml_type][1]), np.uint8), ggml_type
    path = save_gguf(tmp_path / "in.gguf", floats(T5) | {T5_KEY: blocks}, label="t5encoder")
    assert T5_KEY in messages(report("verify", path, status=status), code)
    assert code not in notice_codes(report("verify", path, "--runtime", "sdcpp"))


def q4_k_blocks(tmp_path, values):
    convert(tmp_path, floats(FLUX) | {QKV: values}, "-t", "q4_k")
    tensor = Gguf(tmp_path / "out.gguf").tensors[QKV]
    assert tensor.type == "Q4_K"
    return np.array(tensor.data).reshape(-1, 144)


@pytest.mark.parametrize("rms", [2e-2, 3e-3, 3e-4, 5e-5])
def test_q4_k_survives_metal_dividing_its_scale_in_half_precision(tmp_path, rms):
    values = np.random.default_rng(0).normal(0, rms, (192, 256)).astype(np.float32)
    blocks = q4_k_blocks(tmp_path, values)
    d = blocks[:, :2].copy().view(np.float16)
    # Metal does this for half of the values only.
    blocks[:, :2] = (d / np.float16(16) * np.float16(16)).view(np.uint8)
    decoded = gguf.dequantize(blocks, gguf.GGMLQuantizationType.Q4_K).reshape(values.shape)
    assert relative_rmse(decoded, values) < 0.085


def test_dmin_is_never_negative(tmp_path):
    blocks = q4_k_blocks(tmp_path, abs(weights(0, 192, 256)) + 1)
    assert (blocks[:, 2:4].copy().view(np.float16) >= 0).all()
