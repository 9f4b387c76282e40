"""What a model means besides its values: its prediction mode, its denoisers, its order of rows."""

import json

import adapters
import numpy as np
import pytest
from ml_dtypes import bfloat16
from planning import CLIP, DENOISER, FLUX, UNET, convert, plan, refusal, saved, tensors, tiny
from scaled_layers import header_of, layer_of
from support import Gguf, load_safetensors, report, save_safetensors, togguf, weights

SDXL = UNET | tiny("label_emb.0.0", "label_emb.0.2")
H3_QKV = "blocks.0.attn.qkv_proj.weight"
H3 = tensors(
    tiny("video_patch_proj", "audio_patch_proj", "condition_proj")
    | tiny("final_layer.video_out", "final_layer.audio_out")
    | {H3_QKV: (2 * 3 * 128, 32), "blocks.0.mlp.fc1.weight": (64, 32)}
)


def save_pipeline(folder, scheduler=None, **parts):
    for name, model in parts.items():
        (folder / name).mkdir(parents=True)
        save_safetensors(folder / name / "diffusion_pytorch_model.safetensors", model)
    (folder / "model_index.json").write_text("{}")
    if scheduler:
        (folder / "scheduler").mkdir()
        (folder / "scheduler/scheduler_config.json").write_text(json.dumps(scheduler))
    return folder


def test_a_marker_is_where_each_runtime_looks(tmp_path):
    model = tensors(SDXL, prefix=DENOISER) | tensors(
        CLIP, prefix="conditioner.embedders.0.transformer."
    )
    _, file = convert(tmp_path, model | tensors({"v_pred": (0,)}), "--verify")
    assert {"v_pred", DENOISER + "v_pred"} < file.tensors.keys()
    _, again = convert(tmp_path, tmp_path / "out.gguf", "--component", "denoiser", name="d.gguf")
    assert [name for name in again.tensors if "v_pred" in name] == ["v_pred"]


@pytest.mark.parametrize("part", ["", "unet"])
@pytest.mark.parametrize(
    ("scheduler", "markers"),
    [
        ({"prediction_type": "epsilon"}, set()),
        ({"prediction_type": "v_prediction"}, {"v_pred"}),
        ({"prediction_type": "v_prediction", "rescale_betas_zero_snr": True}, {"v_pred", "ztsnr"}),
    ],
)
def test_a_schedulers_mode_becomes_a_marker(tmp_path, scheduler, markers, part):
    source = save_pipeline(tmp_path / "p", scheduler, unet=tensors(SDXL)) / part
    _, file = convert(tmp_path, source, "--verify")
    assert file.tensors.keys() - SDXL.keys() == markers
    togguf("verify", tmp_path / "out.gguf", "--source", source, "--strict")


def test_a_mode_that_runtimes_only_guess_gets_a_warning(tmp_path):
    source = saved(tmp_path, tensors(UNET), {"modelspec.prediction_type": "v"})
    assert plan(tmp_path, source).notice("prediction-mode")["level"] == "warning"


def test_each_of_two_denoisers_gets_a_file(tmp_path):
    second = {name: -values for name, values in tensors(FLUX).items()}
    source = save_pipeline(tmp_path / "p", transformer=tensors(FLUX), transformer_2=second)
    assert "--component each" in refusal(tmp_path, source)["message"]
    outputs = report("convert", source, "--component", "each", "--verify")["outputs"]
    for output, model in zip(outputs, [tensors(FLUX), second], strict=True):
        written = Gguf(output["path"]).tensors
        assert all(np.array_equal(written[name].values, model[name]) for name in FLUX)
        togguf("verify", output["path"], "--source", source, "--strict")


def by_kind(rows):
    """q, k and v of each head in turn, as all q, all k and all v."""
    return rows.reshape(2, 3, 128, -1).swapaxes(0, 1).reshape(rows.shape)


def test_heads_are_reordered_only_in_the_publishers_shards(tmp_path):
    (tmp_path / "t").mkdir()
    for number, names in enumerate([list(H3)[:3], list(H3)[3:]], 1):
        shard = tmp_path / f"t/model-0000{number}-of-00002.safetensors"
        save_safetensors(shard, {name: H3[name] for name in names})
    _, file = convert(tmp_path, tmp_path / "t")
    assert np.array_equal(file.tensors[H3_QKV].values, by_kind(H3[H3_QKV]))
    togguf("verify", tmp_path / "out.gguf", "--source", tmp_path / "t")
    assert np.array_equal(convert(tmp_path, H3)[1].tensors[H3_QKV].values, H3[H3_QKV])
    (tmp_path / "config.json").write_text('{"_class_name": "MiniMaxH3DiTModel"}')
    assert "--allow row-order" in refusal(tmp_path, H3)["message"]


@pytest.mark.parametrize("diffsynth", [False, True])
def test_only_diffsynths_adapters_are_head_by_head(tmp_path, diffsynth):
    ends = [f"lora_{x}{'.default' * diffsynth}.weight" for x in "BA"]
    layer, update = adapters.lora(np.random.default_rng(0), (768, 32), 3, None, *ends)
    stem = "diffusion_model." * (not diffsynth) + H3_QKV.removesuffix(".weight")
    adapter = adapters.save_adapter(tmp_path / "a", {stem: layer})
    merged, _ = adapters.merge(tmp_path, saved(tmp_path, H3), adapter)
    expected = np.float64(H3[H3_QKV]) + (by_kind(update) if diffsynth else update)
    adapters.assert_close(merged[H3_QKV], expected)


def test_an_h3_adapter_under_diffusers_names(tmp_path):
    rng = np.random.default_rng(0)
    (k, k_update), (fc, fc_update) = adapters.peft(rng, (256, 32)), adapters.peft(rng, (64, 32))
    layers = {"transformer_blocks.0.attn.to_k": k, "transformer_blocks.0.ff.net.0.proj": fc}
    adapter = adapters.save_adapter(tmp_path / "a", layers)
    merged, _ = adapters.merge(tmp_path, saved(tmp_path, H3), adapter)
    updates = {
        H3_QKV: np.pad(k_update, [(256, 256), (0, 0)]),
        "blocks.0.mlp.fc1.weight": np.roll(fc_update, 32, 0),  # diffusers has the gate second
    }
    adapters.assert_merged(merged, H3, {n: np.float64(H3[n]) + x for n, x in updates.items()})


def test_a_model_that_takes_a_timestep_is_no_text_encoder(tmp_path):
    layer = "language_model.model.layers.0."
    shapes = {
        layer + "self_attn.q_norm.weight": (128,),
        layer + "self_attn.q_proj.weight": (64, 256),
    }
    shapes |= tiny("language_model.model.embed_tokens", "fm_modules.timestep_embedder.mlp.0")
    planned = plan(tmp_path, tensors(shapes), "-t", "q4_0")
    assert planned.types.keys() == shapes.keys() and planned.document["architecture"] != "qwen3"


def test_only_hazard_layers_keep_their_inputs_out_of_fp8(tmp_path):
    hazard, plain = "blocks.0.mlp.fc1.weight", H3_QKV
    output = tmp_path / "out.safetensors"
    wide = {hazard: weights(0, 64, 64), plain: weights(1, 768, 64)}
    togguf("convert", saved(tmp_path, H3 | wide), "-t", "fp8", "-o", output, "--verify")
    configs = [layer_of(load_safetensors(output), name).config for name in (hazard, plain)]
    assert [config.get("full_precision_matrix_mult") for config in configs] == [True, None]


def test_safetensors_are_aligned_after_an_odd_tensor(tmp_path):
    model = {"scalar": np.ones((), bfloat16), "flags": np.ones(3, np.uint8), "w": weights(0, 3)}
    togguf("convert", saved(tmp_path, model), "-o", tmp_path / "out.safetensors")
    header = header_of(tmp_path / "out.safetensors")
    assert header["w"]["data_offsets"][0] % 4 == header["scalar"]["data_offsets"][0] % 2 == 0
    togguf("verify", tmp_path / "out.safetensors", "--source", tmp_path / "model.safetensors")


def test_stacks_that_stay_in_floats_get_a_note(tmp_path):
    model = tensors({"blocks.0.experts.w1": (8, 64, 256), "blocks.0.a.weight": (64, 256)})
    assert "experts.w1" in plan(tmp_path, model, "-t", "q4_0").notice("partly-quantized")["message"]
