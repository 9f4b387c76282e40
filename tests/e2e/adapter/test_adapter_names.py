"""Which values of a model each layer of an adapter changes."""

import json

import adapters as a
import language_models
import layers
import numpy as np
import planning
import pytest
from support import Gguf, notice_codes, relative_rmse, report, save_safetensors, togguf

H = 32
# The publisher's layers of a Flux, and the layers of diffusers whose rows they are made of.
DOUBLE, SINGLE = "transformer_blocks.0.", "single_transformer_blocks.0."
FLUX = {
    "img_in": {"x_embedder": (H, 16)},
    "txt_in": {"context_embedder": (H, 16)},
    "double_blocks.0.img_attn.qkv": {f"{DOUBLE}attn.to_{x}": (H, H) for x in "qkv"},
    "double_blocks.0.img_attn.proj": {f"{DOUBLE}attn.to_out.0": (H, H)},
    "single_blocks.0.linear1": {f"{SINGLE}attn.to_{x}": (H, H) for x in "qkv"}
    | {f"{SINGLE}proj_mlp": (4 * H, H)},
    "single_blocks.0.linear2": {f"{SINGLE}proj_out": (H, 5 * H)},
    "final_layer.adaLN_modulation.1": {"norm_out.linear": (2 * H, H)},
}
SWAPPED = "final_layer.adaLN_modulation.1"


@pytest.fixture
def rng():
    return np.random.default_rng(1)


def random_tensors(shapes, prefix=""):
    return planning.tensors(shapes, np.float32, prefix)


def diffusers_flux():
    shapes = {name: shape for parts in FLUX.values() for name, shape in parts.items()}
    biases = {f"{name}.bias": shape[:1] for name, shape in shapes.items()}
    return random_tensors({f"{name}.weight": shape for name, shape in shapes.items()} | biases)


def fused(tensors):
    result = {}
    for name, parts in FLUX.items():
        for suffix in ".weight", ".bias":
            whole = np.concatenate([tensors[part + suffix] for part in parts])
            result[name + suffix] = np.roll(whole, H, 0) if name == SWAPPED else whole
    return result


def adapt(rng, tensors, stems, dora=None):
    """An adapter with a layer for each of `stems`, by the model's name, and the merged model."""
    adapter, result = {}, dict(tensors)
    for name, stem in stems.items():
        weight = tensors[f"{name}.weight"]
        layer, update = a.lora(rng, weight.shape)
        layer |= a.magnitudes(rng, weight.shape, dora) if dora else {}
        result[f"{name}.weight"] = a.merged(weight, layer, update)
        if f"{name}.bias" in tensors:
            layer["diff_b"] = a.normal(rng, len(weight))
            result[f"{name}.bias"] = tensors[f"{name}.bias"] + layer["diff_b"]
        adapter[stem] = layer
    return adapter, result


def assert_converts(folder, base, adapter, expected, *options, leftovers=0):
    """Through GGUF, so that the tensors are renamed and fused."""
    source = base if not isinstance(base, dict) else save_safetensors(folder / "base", base)
    path, output = a.save_adapter(folder / "adapter", adapter), folder / "out.gguf"
    document = report("convert", source, "--lora", path, "-tf32", "-fo", output, *options)
    assert document["adapters"][0]["leftover_tensors"] == leftovers, document["notices"]
    tensors = Gguf(output).tensors
    for name, values in expected.items():
        a.assert_close(tensors[name].values, values, name)
    return document


@pytest.mark.parametrize("dora", [None, "columns", "peft"])
@pytest.mark.parametrize("base_layout", ["publisher", "diffusers"])
@pytest.mark.parametrize("adapter_layout", ["publisher", "diffusers"])
def test_either_layout_into_either(adapter_layout, base_layout, dora, rng, tmp_path):
    apart = diffusers_flux()
    if adapter_layout == "publisher":
        stems = {name: "lora_unet_" + name.replace(".", "_") for name in FLUX}
        adapter, expected = adapt(rng, fused(apart), stems, dora)
    else:
        stems = {name: f"transformer.{name}" for parts in FLUX.values() for name in parts}
        del stems[f"{SINGLE}attn.to_k"]
        adapter, expected = adapt(rng, apart, stems, dora)
        expected = fused(expected)
    assert_converts(
        tmp_path, apart if base_layout == "diffusers" else fused(apart), adapter, expected
    )


def test_a_fused_adapter_into_names_that_stay_apart(rng, tmp_path):
    apart = diffusers_flux()
    layer, update = a.lora(rng, (3 * H, H), alpha=None, up="up.weight", down="down.weight")
    names = [f"{SINGLE}attn.to_{x}.weight" for x in "qkv"]
    expected = apart | {n: apart[n] + d for n, d in zip(names, np.split(update, 3), strict=True)}
    adapter = {"single_blocks.0.processor.qkv_lora": layer}
    assert_converts(tmp_path, apart, adapter, expected, "--runtime", "diffusers")


def test_a_whole_tensor_and_its_slice_both_apply_but_two_names_for_one_do_not(rng, tmp_path):
    base, qkv = fused(diffusers_flux()), "double_blocks.0.img_attn.qkv"
    shapes = {qkv: (3 * H, H), f"{DOUBLE}attn.to_k": (H, H)}
    shapes |= {"x_embedder": (H, 16), "diffusion_model.img_in": (H, 16)}
    made = {stem: a.lora(rng, shape) for stem, shape in shapes.items()}
    updates = [update for _, update in made.values()]
    expected = {
        f"{qkv}.weight": base[f"{qkv}.weight"] + updates[0] + np.pad(updates[1], [(H, H), (0, 0)]),
        "img_in.weight": base["img_in.weight"] + updates[2],
    }
    adapter = {stem: layer for stem, (layer, _) in made.items()}
    assert_converts(tmp_path, base, adapter, expected, leftovers=3)


def test_slices_with_fewer_key_heads(rng, tmp_path):
    qkv = "layers.0.attention.qkv.weight"
    shapes = {qkv: (H + 16, H), "cap_embedder.1.weight": (H, H), "x_embedder.weight": (H, 4)}
    base = random_tensors(shapes)
    made = {x: a.lora(rng, (rows, H)) for x, rows in zip("qkv", (H, 8, 8), strict=True)}
    adapter = {f"transformer.layers.0.attn.to_{x}": layer for x, (layer, _) in made.items()}
    expected = {qkv: base[qkv] + np.concatenate([update for _, update in made.values()])}
    assert_converts(tmp_path, base, adapter, expected, "--arch", "lumina2")


def test_tencents_names_find_a_hunyuan_video_that_comfyui_saved(rng, tmp_path):
    stems = {
        "double_blocks.0.img_mlp.0": "lora_unet_double_blocks_0_img_mlp_fc1",
        "double_blocks.0.img_mod.lin": "transformer.transformer_blocks.0.norm1.linear",
        "double_blocks.0.img_attn.proj": "transformer.transformer_blocks.0.attn.to_out",
    }
    refiner = "txt_in.individual_token_refiner.blocks.0"
    names = [*stems, f"{refiner}.norm1", f"{refiner}.self_attn.qkv", "vector_in.in_layer"]
    base = random_tensors({f"{name}.weight": (8, 8) for name in names})
    assert_converts(tmp_path, base, *adapt(rng, base, stems))


def test_diffusers_names_find_the_blocks_of_a_unet(rng, tmp_path):
    # Two levels of two resnets. The first level on the way up has no attention.
    stems = {
        "input_blocks.2.1.proj_in": "down_blocks.0.attentions.1.proj_in",
        "input_blocks.3.0.op": "down_blocks.0.downsamplers.0.conv",
        "input_blocks.5.0.emb_layers.1": "down_blocks.1.resnets.1.time_emb_proj",
        "middle_block.2.in_layers.2": "mid_block.resnets.1.conv1",
        "output_blocks.2.1.conv": "up_blocks.0.upsamplers.0.conv",
        "output_blocks.4.1.transformer_blocks.0.attn1.to_out.0": (
            "up_blocks.1.attentions.1.transformer_blocks.0.attn1.to_out.0"
        ),
    }
    names = [*stems, "input_blocks.0.0", *(f"input_blocks.{i}.0.emb_layers.1" for i in (1, 2, 4))]
    names += [f"output_blocks.{i}.0.emb_layers.1" for i in range(6)]
    base = random_tensors({f"{name}.weight": (8, 8) for name in names})
    stems = {name: "lora_unet_" + stem.replace(".", "_") for name, stem in stems.items()}
    assert_converts(tmp_path, base, *adapt(rng, base, stems))


CLIP_L, CLIP_G = "conditioner.embedders.0.transformer.", "conditioner.embedders.1.model."
LAYER = "text_model.encoder.layers.0."


def two_clips():
    first = random_tensors({f"{LAYER}mlp.fc1.weight": (8, 8)}, CLIP_L)
    block = {"ln_1.weight": (16,), "mlp.c_fc.weight": (8, 16), "attn.in_proj_weight": (48, 16)}
    second = {f"transformer.resblocks.0.{name}": shape for name, shape in block.items()}
    return first | random_tensors(second | {"text_projection": (16, 12)}, CLIP_G)


def test_each_clip_gets_its_own_layers(rng, tmp_path):
    base = random_tensors(planning.FLUX, planning.DENOISER) | two_clips()
    shapes = {
        f"lora_te1_{LAYER}mlp.fc1": (8, 8),
        f"text_encoder_2.{LAYER}mlp.fc1": (8, 16),
        "lora_te2_encoder_layers_0_self_attn_v_proj": (16, 16),
        "lora_te2_text_projection": (12, 16),
    }
    made = {stem: a.lora(rng, shape) for stem, shape in shapes.items()}
    first, fc, value, projection = (update for _, update in made.values())
    updates = {
        f"{CLIP_L}{LAYER}mlp.fc1.weight": first,
        f"{CLIP_G}transformer.resblocks.0.mlp.c_fc.weight": fc,
        f"{CLIP_G}transformer.resblocks.0.attn.in_proj_weight": np.pad(value, [(32, 0), (0, 0)]),
        f"{CLIP_G}text_projection": projection.T,
    }
    path = a.save_adapter(tmp_path / "a", {stem: layer for stem, (layer, _) in made.items()})
    source = save_safetensors(tmp_path / "base", base)
    tensors, _ = a.merge(tmp_path, source, path)
    a.assert_merged(tensors, base, {name: base[name] + d for name, d in updates.items()})

    # A lone CLIP-L leaves the second encoder's layers over, although their names would fit it.
    lone = random_tensors({f"{LAYER}mlp.fc1.weight": (8, 8)})
    tensors, document = a.merge(tmp_path, save_safetensors(tmp_path / "clip", lone), path)
    a.assert_merged(tensors, lone, {name: lone[name] + first for name in lone})
    assert document["adapters"][0]["leftover_tensors"] == 9
    error = report("convert", source, "--lora", path, "--component", "denoiser", status=2)["error"]
    assert "would change nothing" in error["message"]


@pytest.mark.parametrize("kind", ["llama", "qwen3_moe", "gemma3_text"])
def test_peft_on_a_language_model(kind, rng, tmp_path):
    """The result is that of converting a folder that numpy has merged, also from a GGUF base."""
    base = language_models.tensors_of(kind)
    names = [name.removesuffix(".weight") for name in base if name.endswith("_proj.weight")]
    adapter, expected = adapt(rng, base, {name: f"base_model.model.{name}" for name in names})
    source = language_models.save_folder(tmp_path / "model", kind)
    by_numpy = {name: np.float32(values) for name, values in expected.items()}
    folder = language_models.save_folder(tmp_path / "by-numpy", kind, tensors=by_numpy)
    options = ["--runtime", "llamacpp"]
    for model in source, folder:
        togguf("convert", model, *options, "-tf32", "-o", model.with_suffix(".gguf"))
    expected = {name: t.values for name, t in Gguf(folder.with_suffix(".gguf")).tensors.items()}
    for model in source, source.with_suffix(".gguf"):
        assert_converts(tmp_path, model, adapter, expected, *options, "--verify")


@pytest.mark.parametrize(
    "stem", ["transformer._orig_mod.x_embedder", "module.img_in", "lora_unet__orig_mod_img_in"]
)
def test_an_adapter_with_training_wrappers(stem, rng, tmp_path):
    base = fused(diffusers_flux())
    assert_converts(tmp_path, base, *adapt(rng, base, {"img_in": stem}))


def test_one_changed_part_of_a_tensor_that_is_fused_from_convrot(rng, tmp_path):
    saved, values = diffusers_flux(), {}
    for seed, x in enumerate("qkv"):
        stored, values[x] = layers.layer("int8-regular", (H, 256), f"{DOUBLE}attn.to_{x}.", seed)
        saved |= stored
    source = save_safetensors(tmp_path / "base", saved)
    layer, update = a.lora(rng, (H, 256), alpha=60)
    adapter = a.save_adapter(tmp_path / "adapter", {f"{DOUBLE}attn.to_k": layer})
    expected = np.concatenate([values["q"], values["k"] + update, values["v"]])
    for kind in "q8_0", "int8-convrot":
        output = report("convert", source, "--lora", adapter, "-t", kind)["outputs"][0]["path"]
        merged = a.merge(tmp_path, output)[0]["double_blocks.0.img_attn.qkv.weight"]
        assert relative_rmse(merged, expected) < 0.015


def test_a_sharded_base(rng, tmp_path):
    base = fused(diffusers_flux())
    adapter, expected = adapt(rng, base, {name: f"diffusion_model.{name}" for name in FLUX})
    files = {name: f"model-0000{i % 2 + 1}-of-00002.safetensors" for i, name in enumerate(base)}
    for file in set(files.values()):
        save_safetensors(tmp_path / file, {n: t for n, t in base.items() if files[n] == file})
    index = tmp_path / "model.safetensors.index.json"
    index.write_text(json.dumps({"weight_map": files}))
    assert "adapter-leftovers" not in notice_codes(
        assert_converts(tmp_path, index, adapter, expected)
    )
