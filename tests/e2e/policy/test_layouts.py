"""Renamed, fused and rearranged tensors, by value: diffusers layouts and text encoders."""

import numpy as np
import pytest
from layout_models import (
    DOUBLE,
    GEMMA,
    LAYER,
    LLAMA,
    Q_NORM,
    SD3_LAYERS,
    SINGLE,
    K,
    Q,
    V,
    linears,
    sentencepiece,
    sources_of,
    swapped,
)
from planning import CLIP, DENOISER, FLUX, T5, T5_KEY, convert, int8, plan, refusal, tensors
from support import load_safetensors, togguf


def assert_layers(file, model, expected):
    """`expected` gives each layer's sources, and may start with a function to apply to them."""
    for name, sources in expected.items():
        change, sources = (sources[0], sources[1:]) if callable(sources[0]) else (np.array, sources)
        for suffix in (".weight", ".bias"):
            joined = np.concatenate([model[source + suffix] for source in sources])
            assert np.array_equal(file.tensors[name + suffix].values, change(joined)), name


FLUX_LAYERS = {
    "img_in": ["x_embedder"],
    "final_layer.adaLN_modulation.1": [swapped, "norm_out.linear"],
    "double_blocks.0.img_mod.lin": [DOUBLE + "norm1.linear"],
    "double_blocks.0.txt_mod.lin": [DOUBLE + "norm1_context.linear"],
    "double_blocks.0.img_attn.qkv": [f"{DOUBLE}attn.to_{part}" for part in "qkv"],
    "double_blocks.0.txt_attn.qkv": [f"{DOUBLE}attn.add_{part}_proj" for part in "qkv"],
    "double_blocks.0.img_attn.proj": [DOUBLE + "attn.to_out.0"],
    "double_blocks.0.txt_attn.proj": [DOUBLE + "attn.to_add_out"],
    "single_blocks.0.linear1": [
        *(f"{SINGLE}attn.to_{part}" for part in "qkv"),
        SINGLE + "proj_mlp",
    ],
    "single_blocks.0.linear2": [SINGLE + "proj_out"],
}
Z_IMAGE_LAYERS = {
    "x_embedder": ["all_x_embedder.2-1"],
    "final_layer.adaLN_modulation.1": ["all_final_layer.2-1.adaLN_modulation.1"],
    "layers.10.attention.qkv": [f"layers.10.attention.to_{part}" for part in "qkv"],
    "noise_refiner.0.attention.out": ["noise_refiner.0.attention.to_out.0"],
}


@pytest.mark.parametrize("layers", [FLUX_LAYERS, SD3_LAYERS, Z_IMAGE_LAYERS])
@pytest.mark.parametrize("mix", ["auto", "f32"])
def test_diffusers_layers_are_renamed_fused_and_swapped(tmp_path, layers, mix):
    model = sources_of(layers)
    _, file = convert(tmp_path, model, "-t", mix)
    assert len(file.tensors) == 2 * len(layers)
    assert_layers(file, model, layers)


def test_fused_int8_keeps_each_parts_codes_and_scales(tmp_path):
    parts = [f"{name}.weight" for name in FLUX_LAYERS["double_blocks.0.img_attn.qkv"]]
    model = sources_of(FLUX_LAYERS)
    for name in parts:
        model |= int8(name, 8, 32)
    planned, file = convert(tmp_path, model)
    fused = "double_blocks.0.img_attn.qkv.weight"
    expected = [
        model[name] * model[name + "_scale"].astype(np.float16).astype("f") for name in parts
    ]
    assert planned.entries[fused]["action"] == "repack"
    assert np.array_equal(file.tensors[fused].values, np.concatenate(expected))


def test_a_fusion_that_cannot_be_made_is_refused(tmp_path):
    model, name = sources_of(FLUX_LAYERS), DOUBLE + "attn.to_v.weight"
    assert "[8, 64]" in refusal(tmp_path, model | tensors({name: (8, 64)}))["message"]
    del model[name]
    assert f"'{name}', which is missing" in refusal(tmp_path, model)["message"]


def test_a_layout_with_no_table_is_refused_with_the_remedy(tmp_path):
    model = tensors(linears("proj_in", "time_embed.linear", "audio_time_embed.linear"))
    error = refusal(tmp_path, model)
    assert error["code"] == "unsupported" and "ltx2 in the diffusers layout" in error["message"]
    assert set(plan(tmp_path, model, "--arch", "generic").types) == set(model)


def test_flux_norms_are_written_as_scale(tmp_path):
    norm = "double_blocks.0.img_attn.norm.key_norm."
    assert norm + "scale" in plan(tmp_path, tensors(FLUX | {norm + "weight": (8,)})).types


def interleaved(values, heads):
    return values.reshape(heads, 2, -1, values.shape[1]).swapaxes(1, 2).reshape(values.shape)


@pytest.mark.parametrize(
    ("shapes", "family", "label"),
    [
        (LLAMA | Q_NORM, "qwen3", "qwen3"),
        (LLAMA | {LAYER + "self_attn.k_proj.bias": (64,)}, "qwen2.5-vl", "qwen2vl"),
        (
            LLAMA | Q_NORM | {"model.visual.deepstack_merger_list.0.norm.weight": (8,)},
            "qwen3-vl",
            "qwen3vl",
        ),
        (LLAMA | {LAYER + "post_attention_layernorm.weight": (3072,)}, "ministral", "qwen3"),
        (LLAMA | {Q: (24, 256)}, "llm", "qwen3"),
        (GEMMA, "gemma2", "qwen3"),
    ],
)
def test_most_language_models_keep_their_names_and_values(tmp_path, shapes, family, label):
    model = tensors(shapes)
    planned, file = convert(tmp_path, model)
    assert (planned.document["family"], file.metadata["general.architecture"]) == (family, label)
    table = "model.embed_tokens.weight"
    model[table] = model[table].astype(np.float16)
    assert all(np.array_equal(file.tensors[name].values, model[name]) for name in model)


def test_llama_has_q_and_k_interleaved_exactly_once(tmp_path):
    model = tensors(LLAMA)
    _, file = convert(tmp_path, model)
    _, again = convert(tmp_path, tmp_path / "out.gguf", "-t", "f32", name="again.gguf")
    togguf("convert", tmp_path / "out.gguf", "-o", tmp_path / "back.safetensors")
    back = load_safetensors(tmp_path / "back.safetensors")
    for name, heads in [(Q, 32), (K, 8), (V, 32)]:
        assert np.array_equal(file.tensors[name].values, interleaved(model[name], heads))
        assert np.array_equal(again.tensors[name].values, file.tensors[name].values)
        assert np.array_equal(back[name], model[name])


def test_sdcpp_finds_a_language_model_only_under_its_own_prefix(tmp_path):
    prefix = "text_encoders.mistral.transformer."
    model = tensors(FLUX, prefix=DENOISER) | tensors(LLAMA, prefix=prefix)
    planned, file = convert(tmp_path, model)
    assert np.array_equal(file.tensors[prefix + Q].values, model[prefix + Q])
    assert "--runtime sdcpp" in planned.notice("runtime-limit")["message"]
    planned, file = convert(tmp_path, model, "--runtime", "sdcpp")
    moved = file.tensors["text_encoders.llm." + Q].values
    assert np.array_equal(moved, interleaved(model[prefix + Q], 32)) and planned.codes == []


def test_gemma_3_takes_llama_cpp_form(tmp_path):
    pieces = [("<pad>", 0.0, 3), ("▁ñ", -1.5, 1), ("<0x00>", 0.0, 6)]
    model = tensors(GEMMA | Q_NORM, np.float32) | {"spiece_model": sentencepiece(pieces)}
    planned, file = convert(tmp_path, model, "-t", "f32")
    for name, source, addend in [
        ("token_embd", "model.embed_tokens", 0),
        ("blk.0.attn_q", LAYER + "self_attn.q_proj", 0),
        ("blk.0.attn_q_norm", LAYER + "self_attn.q_norm", 1),
        ("blk.0.post_attention_norm", LAYER + "post_attention_layernorm", 1),
        ("blk.0.post_ffw_norm", LAYER + "post_feedforward_layernorm", 1),
        ("output_norm", "model.norm", 1),
    ]:
        assert np.array_equal(
            file.tensors[f"{name}.weight"].values, model[f"{source}.weight"] + addend
        )
    lists = [file.metadata[f"tokenizer.ggml.{key}"] for key in ("tokens", "scores", "token_type")]
    assert list(zip(*lists, strict=True)) == pieces and planned.codes == []

    _, again = convert(tmp_path, tmp_path / "out.gguf", "-t", "f32", name="again.gguf")
    assert again.metadata["general.architecture"] == "gemma3"
    assert all(again.tensors[name].bytes == tensor.bytes for name, tensor in file.tensors.items())
    model["spiece_model"] = model["spiece_model"][:10]
    assert plan(tmp_path, model).codes == ["runtime-conflict"]


def test_t5_drops_what_no_runtime_uses(tmp_path):
    unused = dict.fromkeys(
        ["decoder.block.0.q.weight", "lm_head.weight", "encoder.embed_tokens.weight"], (8, 8)
    )
    assert plan(tmp_path, tensors(T5 | unused)).dropped == set(unused)


def test_clip_drops_what_no_runtime_uses(tmp_path):
    unused = {"logit_scale": (1,), "text_model.embeddings.position_ids": (1, 77)}
    assert plan(tmp_path, tensors(CLIP | unused)).dropped == set(unused)


def test_umt5_takes_its_tokenizer_from_the_file_or_the_folder(tmp_path):
    model = tensors(
        T5 | {"encoder.block.1.layer.0.SelfAttention.relative_attention_bias.weight": (32, 64)}
    )
    blob = np.arange(256, dtype=np.uint8)
    assert "spiece_model" in plan(tmp_path, model).notice("runtime-conflict")["message"]
    _, from_file = convert(tmp_path, model | {"spiece_model": blob}, "-t", "q8_0", name="a.gguf")
    (tmp_path / "config.json").write_text("{}")
    (tmp_path / "spiece.model").write_bytes(blob.tobytes())
    _, from_folder = convert(tmp_path, model, "-t", "q8_0", "--verify")
    for file in (from_file, from_folder):
        types = [file.tensors[name].type for name in ("spiece_model", "shared.weight", T5_KEY)]
        assert types == ["I8", "F16", "Q8_0"]
        assert file.tensors["spiece_model"].bytes == blob.tobytes()
