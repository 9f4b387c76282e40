"""--component each. tests/loaders/check_components.py puts its files to ComfyUI itself."""

import json
import os

import make_checkpoint
import ml_dtypes
import numpy as np
import pytest
from support import (
    Gguf,
    load_safetensors,
    notice_codes,
    relative_rmse,
    report,
    save_safetensors,
    save_sample,
    snapshot,
    togguf,
    weights,
)

DENOISER, T5 = "model.diffusion_model.", "text_encoders.t5xxl.transformer."
CLIP = "text_encoders.clip_l.transformer."
QUERY = "encoder.block.0.layer.0.SelfAttention.q.weight"
FC1 = "text_model.encoder.layers.0.mlp.fc1.weight"
CLIP_TENSORS = {
    FC1: weights(1, 256, 64),
    "text_model.embeddings.token_embedding.weight": weights(2, 128, 64),
    "text_model.embeddings.position_embedding.weight": weights(3, 77, 64),
    "text_model.final_layer_norm.weight": weights(4, 64),
}
VAE_TENSORS = {
    "decoder.conv_in.weight": weights(5, 8, 4, 3, 3),
    "decoder.conv_in.bias": weights(6, 8),
}
SAMPLE = {
    spec.name: weights(seed, *spec.shape).astype(
        ml_dtypes.float8_e4m3fn if spec.name.startswith(T5) else ml_dtypes.bfloat16
    )
    for seed, spec in enumerate(make_checkpoint.sample(width=64, blocks=1))
}


def prefixed(prefix, tensors, dtype=np.float32):
    return {prefix + name: values.astype(dtype) for name, values in tensors.items()}


def under(prefix, tensors):
    return {name.removeprefix(prefix): t for name, t in tensors.items() if name.startswith(prefix)}


WHOLE = SAMPLE | prefixed(CLIP, CLIP_TENSORS, np.float16) | prefixed("vae.", VAE_TENSORS)
WHOLE["text_encoders.clip_l.logit_scale"] = np.float32(1)


def split(folder, *options, tensors=WHOLE, status=0):
    save_safetensors(folder / "m.safetensors", tensors)
    arguments = ["convert", "m.safetensors", "--component", "each", *options]
    return report(*arguments, cwd=folder, status=status)


def places(document):
    return [(output["path"], output["folder"], output["node"]) for output in document["outputs"]]


def test_names_forms_types_and_places(tmp_path):
    planned = split(tmp_path, "-t", "q4_0,fp8", "-n")
    assert os.listdir(tmp_path) == ["m.safetensors"]
    document = split(tmp_path, "-t", "q4_0,fp8", "--verify", "--strict")
    assert places(planned) == places(document)
    assert places(document) == [
        ("m-denoiser-Q4_0.gguf", "models/diffusion_models", "UnetLoaderGGUF"),
        ("m-denoiser-FP8.safetensors", "models/diffusion_models", "UNETLoader"),
        ("m-t5xxl-Q8_0.gguf", "models/text_encoders", "DualCLIPLoaderGGUF"),
        ("m-clip_l-F16.gguf", "models/text_encoders", "DualCLIPLoaderGGUF"),
        ("m-vae-F32.safetensors", "models/vae", "VAELoader"),
    ]
    for output in planned["outputs"]:
        assert (tmp_path / output["path"]).stat().st_size == output["bytes"]
    assert [d["name"] for d in document["dropped"]] == ["text_encoders.clip_l.logit_scale"]

    assert Gguf(tmp_path / "m-denoiser-Q4_0.gguf").tensors.keys() == under(DENOISER, WHOLE).keys()
    query = Gguf(tmp_path / "m-t5xxl-Q8_0.gguf").tensors[QUERY]
    assert query.type == "Q8_0" and relative_rmse(query.values, WHOLE[T5 + QUERY]) < 0.01
    assert Gguf(tmp_path / "m-clip_l-F16.gguf").tensors[FC1].bytes == WHOLE[CLIP + FC1].tobytes()
    np.testing.assert_equal(load_safetensors(tmp_path / "m-vae-F32.safetensors"), VAE_TENSORS)
    files = [output["path"] for output in document["outputs"]]
    togguf("verify", *files, "--source", "m.safetensors", cwd=tmp_path)

    summary = togguf("convert", "m.safetensors", "--component=each", "-n", cwd=tmp_path).stdout
    assert summary.splitlines()[-1].split() == [
        "m-vae-F32.safetensors",
        "models/vae",
        "Load",
        "VAE",
    ]


def test_options_reach_their_own_component(tmp_path):
    options = ["--max-size=230k", "--tensor-type=*img_attn.qkv*=q8_0", "--vae-type=f16"]
    document = split(tmp_path, *options, "--text-encoder-type=int8", "-o", "{type}/{name}.gguf")
    assert 215_000 < document["outputs"][0]["bytes"] <= 230_000
    assert [(path, node) for path, _, node in places(document)[1:]] == [
        ("INT8/m-t5xxl.safetensors", "DualCLIPLoader"),
        ("F16/m-clip_l.safetensors", "DualCLIPLoader"),
        ("F16/m-vae.safetensors", "VAELoader"),
    ]


@pytest.mark.parametrize(
    "options, remedy",
    [
        (["-o", "a.gguf"], "{name}"),
        (["--runtime", "sdcpp"], "ComfyUI"),
        (["--vae-type=q8_0"], "floats"),
    ],
)
def test_wrong_usage(tmp_path, options, remedy):
    assert remedy in split(tmp_path, *options, status=2)["error"]["message"]


def test_unnamed_and_unusual_components(tmp_path):
    tensors = prefixed(DENOISER, under(DENOISER, SAMPLE))
    for prefix in "conditioner.embedders.0.transformer.", "conditioner.embedders.2.transformer.":
        tensors |= prefixed(prefix, CLIP_TENSORS, np.float16)
    tensors |= prefixed("text_encoders./x.", under(T5, SAMPLE))
    tensors |= prefixed("vae.", {"decoder.up_blocks.0.resnets.0.norm1.gamma": weights(0, 4, 4)})
    with_audio = prefixed("audio_vae.", VAE_TENSORS) | prefixed("vocoder.", {"w": weights(0, 4, 4)})
    document = split(tmp_path, "--verify", tensors=tensors | with_audio)
    assert {output["component"]: output["node"] for output in document["outputs"]} == {
        "denoiser": "UnetLoaderGGUF",
        **dict.fromkeys(["clip_l", "clip_l_2", "_x"], "TripleCLIPLoaderGGUF"),
        "audio_vae": "VAELoader",
    }
    assert "no-loader-node" in notice_codes(document) and not list(tmp_path.glob("m-vae-*"))
    split(tmp_path, "--force", "--allow", "no-loader-node", tensors=tensors | with_audio)
    assert list(tmp_path.glob("m-vae-*"))
    np.testing.assert_equal(load_safetensors(tmp_path / "m-audio_vae-F32.safetensors"), with_audio)
    assert Gguf(tmp_path / "m-clip_l_2-F16.gguf").tensors.keys() == CLIP_TENSORS.keys()


def test_a_batch_splits_a_pipeline_and_remakes_only_what_is_missing(tmp_path):
    parts = {"transformer": DENOISER, "text_encoder": CLIP, "text_encoder_2": T5, "vae": "vae."}
    for name, prefix in parts.items():
        (tmp_path / "p" / name).mkdir(parents=True)
        save_safetensors(tmp_path / "p" / name / "model.safetensors", under(prefix, WHOLE))
    (tmp_path / "p/model_index.json").write_text("{}")
    job = {"input": "p", "output": "out", "component": "each", "type": "q8_0"}
    (tmp_path / "jobs.json").write_text(json.dumps({"version": 1, "jobs": [job]}))
    togguf("batch", "--jobs", tmp_path / "jobs.json")
    files = snapshot(tmp_path / "out")
    names = ["denoiser-Q8_0.gguf", "clip_l-F16.gguf", "t5xxl-Q8_0.gguf", "vae-F32.safetensors"]
    assert set(files) == {f"p-{name}" for name in names}
    (tmp_path / "out/p-t5xxl-Q8_0.gguf").unlink()
    (done,) = report("batch", "--jobs", tmp_path / "jobs.json")["jobs"]
    assert [output["skipped"] for output in done["outputs"]] == [True, True, False, True]
    assert snapshot(tmp_path / "out") == files


def test_an_adapter_changes_the_components_that_it_is_for(tmp_path):
    up, down = weights(7, 256, 4, scale=0.2), weights(8, 4, 64, scale=0.2)
    stem = "lora_te1_text_model_encoder_layers_0_mlp_fc1"
    adapter = {f"{stem}.lora_up.weight": up, f"{stem}.lora_down.weight": down}
    save_safetensors(tmp_path / "a.safetensors", adapter)
    document = split(tmp_path, "--lora", "a.safetensors", "--verify")
    assert document["adapters"][0]["changed_tensors"] == 1
    merged = Gguf(tmp_path / document["outputs"][2]["path"]).tensors[FC1].values
    assert relative_rmse(merged, WHOLE[CLIP + FC1] + up @ down) < 0.005


def test_the_files_are_for_comfyui_unless_any_runtime_is_asked_for(tmp_path):
    kernel = DENOISER + "input_blocks.1.0.in_layers.2.weight"
    model = {kernel: weights(1, 128, 128, 3, 3), DENOISER + "a.weight": weights(2, 256, 256)}
    source = save_safetensors(tmp_path / "m.safetensors", model)

    def kernel_type(*options):
        document = report("convert", source, "-n", "-t", "q8_0", "--component", "each", *options)
        return next(
            t["type"] for t in document["outputs"][0]["tensors"] if "in_layers" in t["name"]
        )

    assert kernel_type() == "Q8_0" and kernel_type("--runtime", "any") == "F16"


@pytest.mark.parametrize("storage", ["int8", "convrot", "fp8", "nvfp4"])
def test_a_text_encoder_with_scales_is_no_wider_than_it_came(tmp_path, storage):
    source = save_sample(tmp_path / "m.safetensors", storage)
    _, encoder = report("convert", source, "--component", "each", "--verify")["outputs"]
    types = {t["type"] for t in encoder["tensors"] if "SelfAttention.q" in t["name"]}
    assert types == {"Q8_0"} if storage != "nvfp4" else types <= {"Q6_K", "Q5_K", "Q4_K"}
