"""--with. The expected prefixes are those with which stable-diffusion.cpp loads SD 1 and SDXL."""

import json

import numpy as np
import pytest
from planning import (
    CLIP,
    DENOISER,
    FLUX,
    T5,
    UNET,
    VAE,
    all_in_one,
    convert,
    refusal,
    tensors,
    tiny,
)
from support import Gguf, report, save_safetensors, togguf

SDXL = UNET | tiny("label_emb.0.0", "label_emb.0.2")
CLIP_G = CLIP | {"text_model.encoder.layers.30.mlp.fc1.weight": (64, 256)}


def options_for(folder, **models):
    paths = [save_safetensors(folder / f"{name}.safetensors", x) for name, x in models.items()]
    return [word for path in paths for word in ("--with", path)]


@pytest.mark.parametrize(
    ("denoiser", "parts"),
    [
        (UNET, {"cond_stage_model.transformer.": CLIP, "first_stage_model.": VAE}),
        (
            SDXL,
            {
                "conditioner.embedders.1.transformer.": CLIP_G,
                "conditioner.embedders.0.transformer.": CLIP,
                "first_stage_model.": VAE,
            },
        ),
        (
            FLUX,
            {
                "vae.": VAE,
                "text_encoders.clip_l.transformer.": CLIP,
                "text_encoders.t5xxl.transformer.": T5,
            },
        ),
    ],
)
def test_each_component_gets_its_prefix_and_keeps_its_values(tmp_path, denoiser, parts):
    models = {prefix: tensors(shapes, np.float16) for prefix, shapes in parts.items()}
    options = [*options_for(tmp_path, **models), "--runtime", "sdcpp"]
    planned, file = convert(tmp_path, tensors(denoiser), *options, "--verify")
    expected = {prefix + name: x for prefix, model in models.items() for name, x in model.items()}
    assert set(file.tensors) == set(expected) | {DENOISER + name for name in denoiser}
    for name, values in expected.items():
        assert np.array_equal(file.tensors[name].values, values.astype("f")), name
    assert "runtime-conflict" not in planned.codes
    source = ("--source", tmp_path / "model.safetensors")
    compared = report("verify", tmp_path / "out.gguf", *source, *options)["tensors"]
    assert len(compared) == len(file.tensors)


def test_a_clip_of_transformers_5_gets_its_usual_names(tmp_path):
    bare = {name.removeprefix("text_model."): x for name, x in tensors(CLIP).items()}
    _, file = convert(tmp_path, tensors(UNET), *options_for(tmp_path, clip=bare))
    assert {f"cond_stage_model.transformer.{name}" for name in CLIP} < set(file.tensors)


def test_a_gguf_denoiser_takes_a_clip(tmp_path):
    convert(tmp_path, tensors(UNET), "-t", "q8_0", name="unet.gguf")
    options = options_for(tmp_path, clip=tensors(CLIP))
    _, file = convert(tmp_path, tmp_path / "unet.gguf", *options, "--verify")
    assert len(file.tensors) == len(UNET) + len(CLIP)


def test_a_vae_replaces_the_checkpoints_own(tmp_path):
    other = {name: 2 * values for name, values in tensors(VAE, np.float16).items()}
    planned, file = convert(tmp_path, all_in_one(), *options_for(tmp_path, vae=other))
    for name, values in other.items():
        assert np.array_equal(file.tensors[f"vae.{name}"].values, values.astype("f"))
        assert f"vae.{name}" in planned.dropped


@pytest.mark.parametrize(
    ("models", "words"),
    [
        ({"wrong": tensors(FLUX)}, "it is a denoiser"),
        ({"wrong": all_in_one()}, "several components"),
        ({"wrong": tensors(tiny("a", "b"))}, "known place"),
        ({"first": tensors(VAE), "wrong": tensors(VAE)}, "second of its kind"),
    ],
)
def test_what_has_no_place_is_refused(tmp_path, models, words):
    message = refusal(tmp_path, tensors(UNET), *options_for(tmp_path, **models))["message"]
    assert words in message and "wrong.safetensors" in message


def test_it_needs_a_denoiser_and_a_gguf_output(tmp_path):
    options = options_for(tmp_path, vae=tensors(VAE))
    assert "no denoiser" in refusal(tmp_path, tensors(CLIP), *options, status=2)["message"]
    source = save_safetensors(tmp_path / "flux.safetensors", tensors(FLUX))
    assert "GGUF" in togguf("convert", source, "-t", "int8", *options, status=2).stderr


def test_a_job_finds_it_beside_the_job_file_and_follows_its_changes(tmp_path):
    save_safetensors(tmp_path / "unet.safetensors", tensors(UNET))
    job = {"input": "unet.safetensors", "output": "out.gguf", "with": ["vae.safetensors"]}
    jobs = tmp_path / "jobs.json"
    jobs.write_text(json.dumps({"version": 1, "jobs": [job]}))
    name = "decoder.conv_in.weight"
    for factor, status in ((1, "converted"), (1, "skipped"), (2, "converted")):
        vae = {name: factor * values for name, values in tensors(VAE, np.float16).items()}
        save_safetensors(tmp_path / "vae.safetensors", vae)
        assert report("batch", "--jobs", jobs)["jobs"][0]["status"] == status
        written = Gguf(tmp_path / "out.gguf").tensors[f"first_stage_model.{name}"]
        assert np.array_equal(written.values, vae[name].astype("f"))
