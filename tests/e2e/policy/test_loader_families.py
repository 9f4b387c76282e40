"""What the real loaders showed that the family data must do, on models too small to need them.

tests/loaders/check_families.py found each expectation by running ComfyUI 0.30 with ComfyUI-GGUF,
and stable-diffusion.cpp.
"""

import gguf
import numpy as np
import pytest
from containers import save_gguf
from planning import DENOISER, FLUX, UNET, VAE, convert, plan, saved, tensors
from support import report

MATRIX, KERNEL = (64, 256), (64, 64, 2, 2)
LAYER = "model.layers.0."


def matrices(*names):
    return dict.fromkeys((f"{name}.weight" for name in names), MATRIX)


def under(prefix, shapes):
    return {prefix + name: shape for name, shape in shapes.items()}


WAN = {"head.modulation": (1, 2, 256), "blocks.0.self_attn.norm_q.weight": (256,)}
HUNYUAN_VIDEO = {"txt_in.individual_token_refiner.blocks.0.norm1.weight": (256,)}
Z_IMAGE = {"cap_embedder.1.weight": (3840, 32), "noise_refiner.0.attention.k_norm.weight": (64,)}
STABLE_AUDIO = {"transformer.rotary_pos_emb.inv_freq": (16,)} | matrices("to_timestep_embed.0")
LLAMA_LAYER = {
    "layers.0.input_layernorm.weight": (256,),
    "layers.0.post_attention_layernorm.weight": (256,),
    "norm.weight": (256,),
} | matrices("embed_tokens", "layers.0.self_attn.q_proj", "layers.0.self_attn.k_proj")
Q_NORM = {"layers.0.self_attn.q_norm.weight": (64,)}
GEMMA_NORM = {"layers.0.post_feedforward_layernorm.weight": (256,)}


@pytest.mark.parametrize(
    ("model", "bare"),
    [
        (HUNYUAN_VIDEO, matrices("cond_type_embedding")),
        (WAN, matrices("motion_encoder.enc.fc.0", "motion_encoder.dec.direction")),
        (WAN, {"motion_encoder.enc.net_app.convs.1.conv1.0.weight": KERNEL}),
        (UNET, {"label_emb.weight": (1000, 1280)}),
        (Z_IMAGE, {"dec_net.cond_embed.weight": (1280, 1024)}),
    ],
)
@pytest.mark.parametrize("options", [(), ("-t", "bf16"), ("-t", "q8_0", "--runtime", "comfyui")])
def test_a_weight_that_comfyui_uses_bare_is_f16_or_f32(tmp_path, model, bare, options):
    planned = plan(tmp_path, tensors(model | bare), *options)
    assert {planned.types[name] for name in bare} <= {"F16", "F32"}


@pytest.mark.parametrize("ending", ["weight", "scale"])
@pytest.mark.parametrize(("text_width", "written"), [(3584, "weight"), (4096, "scale")])
def test_only_longcat_has_its_norms_named_weight(tmp_path, ending, text_width, written):
    norms = ["double_blocks.0.txt_attn.norm.key_norm", "single_blocks.0.norm.query_norm"]
    model = FLUX | {"txt_in.weight": (8, text_width)} | {f"{n}.{ending}": (128,) for n in norms}
    assert {f"{norm}.{written}" for norm in norms} <= plan(tmp_path, tensors(model)).types.keys()


def test_the_text_norm_of_ovis_is_named_as_sdcpp_wants(tmp_path):
    model = (
        FLUX
        | matrices("double_blocks.0.img_mlp.gate_proj", "single_blocks.0.linear1")
        | {"txt_norm.weight": (256,)}
    )
    assert "txt_norm.scale" in plan(tmp_path, tensors(model)).types


@pytest.mark.parametrize(
    ("prefix", "shapes"),
    [
        (
            "model.",
            matrices("t_embedder1.mlp.0", "x_embedder.proj1", "language_model.embed_tokens"),
        ),
        ("net.", {"lq_proj.latent_proj.0.weight": KERNEL} | matrices("s_embedder.proj")),
    ],
)
def test_a_prefix_that_sdcpp_matches_exactly_is_kept_or_added(tmp_path, prefix, shapes):
    for source_prefix in "", prefix, DENOISER, DENOISER + prefix:
        planned = plan(tmp_path, tensors(shapes, prefix=source_prefix))
        assert planned.types.keys() == under(prefix, shapes).keys()


@pytest.mark.parametrize(
    ("prefix", "network", "beside"),
    [
        (DENOISER, UNET, "cc_projection"),
        ("model.model.", STABLE_AUDIO, "conditioner.conditioners.seconds_total.embedder.1"),
    ],
)
def test_layers_beside_the_network_share_its_prefix(tmp_path, prefix, network, beside):
    """ComfyUI-GGUF drops whatever a whole checkpoint has outside the denoiser's prefix."""
    model = tensors(under(prefix, network) | matrices(beside) | under("vae.", VAE))
    expected = network | matrices(beside)
    whole = plan(tmp_path, model).types.keys()
    assert whole == (under(DENOISER, expected) | under("vae.", VAE)).keys()
    assert plan(tmp_path, model, "--component", "denoiser").types.keys() == expected.keys()


@pytest.mark.parametrize(
    "shapes",
    [
        FLUX | matrices("controlnet_blocks.0"),
        FLUX | matrices("controlnet_blocks.0.linear"),
        UNET | {"zero_convs.0.0.weight": KERNEL},
        under("control_model.", UNET | {"zero_convs.0.0.weight": KERNEL}),
        matrices("single_transformer_blocks.0.proj_mlp", "x_embedder", "controlnet_x_embedder"),
        {"txt_norm.weight": (256,)}
        | matrices("transformer_blocks.0.img_mlp.net.0.proj", "controlnet_blocks.0"),
    ],
)
def test_a_controlnet_keeps_its_names_and_gets_a_warning(tmp_path, shapes):
    planned, file = convert(tmp_path, tensors(shapes), "-t", "q8_0")
    assert (planned.document["family"], file.tensors.keys()) == ("controlnet", shapes.keys())
    assert planned.notice("runtime-conflict")["level"] == "warning"
    verified = report("verify", tmp_path / "out.gguf")
    assert "runtime-conflict" in [notice["code"] for notice in verified["notices"]]
    assert "runtime-conflict" not in plan(tmp_path, tensors(shapes), "--runtime", "sdcpp").codes


@pytest.mark.parametrize("prefix", ["model.", "model.language_model.", "language_model.model."])
@pytest.mark.parametrize(
    ("family", "extra"),
    [
        ("llama", {}),
        ("qwen3", Q_NORM),
        ("qwen2.5-vl", {"layers.0.self_attn.k_proj.bias": (64,)}),
        ("mistral", {"layers.0.post_attention_layernorm.weight": (5120,)}),
        ("gemma3", Q_NORM | GEMMA_NORM),
        # Gemma 3n, which no runtime has: its norms and rows must be left alone.
        ("llm", Q_NORM | GEMMA_NORM | matrices("layers.0.per_layer_input_gate")),
    ],
)
def test_a_language_model_is_known_under_each_prefix(tmp_path, prefix, family, extra):
    planned = plan(tmp_path, tensors(LLAMA_LAYER | extra, prefix=prefix), "-t", "q4_k_m")
    assert planned.document["family"] == family
    assert set(planned.types.values()) <= {"F32", "F16", "BF16"}
    assert family == "gemma3" or planned.types["model.embed_tokens.weight"] == "F16"


@pytest.mark.parametrize("prefix", ["model.", "model.language_model."])
def test_qwen35_is_written_where_comfyui_looks_for_it(tmp_path, prefix):
    shapes = LLAMA_LAYER | {"layers.0.linear_attn.A_log": (32,)}
    planned = plan(tmp_path, tensors(shapes, prefix=prefix))
    assert planned.types.keys() == under("model.language_model.", shapes).keys()


def test_gemma4_keeps_its_norms_and_has_no_negative_tokenizer_bytes(tmp_path):
    """ComfyUI reads this tokenizer with bytes(tensor.tolist())."""
    text = '{"\N{LOWER ONE EIGHTH BLOCK}": 1}'.encode()
    shapes = LLAMA_LAYER | Q_NORM | GEMMA_NORM | {"layers.0.layer_scalar": (1,)}
    model = tensors(shapes, prefix="model.") | {"tokenizer_json": np.frombuffer(text, np.uint8)}
    _, file = convert(tmp_path, model, "-t", "q8_0")
    norm = LAYER + "input_layernorm.weight"
    assert np.array_equal(file.tensors[norm].values, model[norm])
    assert bytes(file.tensors["tokenizer_json"].data.tolist()) == text


@pytest.mark.parametrize(("depth", "family"), [(11, "clip-l"), (22, "clip-h"), (30, "clip-g")])
def test_clip_as_transformers_5_saves_it(tmp_path, depth, family):
    layers = [f"encoder.layers.{number}.mlp.fc1" for number in (0, depth)]
    shapes = matrices("embeddings.token_embedding", *layers) | {"final_layer_norm.weight": (256,)}
    planned = plan(tmp_path, tensors(shapes))
    assert planned.document["family"] == family
    assert planned.types.keys() == under("text_model.", shapes).keys()


@pytest.mark.parametrize(
    ("architecture", "shapes"),
    [
        (gguf.MODEL_ARCH.QWEN3, under("model.", LLAMA_LAYER | Q_NORM)),
        (
            gguf.MODEL_ARCH.T5ENCODER,
            matrices("shared", "encoder.block.0.layer.0.SelfAttention.k")
            | {f"encoder.block.0.layer.{n}.layer_norm.weight": (256,) for n in (0, 1)},
        ),
    ],
)
def test_norms_are_found_under_the_names_of_llama_cpp(tmp_path, architecture, shapes):
    model, names = tensors(shapes, np.float32), gguf.get_tensor_name_map(architecture, 1)
    renamed = {names.get_name(name, (".weight",)): values for name, values in model.items()}
    file = save_gguf(tmp_path / "theirs.gguf", renamed, label=gguf.MODEL_ARCH_NAMES[architecture])
    verified = report("verify", file, "--source", saved(tmp_path, model))
    assert "error" not in [notice["level"] for notice in verified["notices"]]
