"""int8, int8-convrot and fp8 outputs through the policy, names, verification and batches."""

import json

import numpy as np
import pytest
from containers import save_gguf
from language_models import save_folder, tensors_of
from ml_dtypes import float8_e4m3fn
from planning import (
    BF16,
    CLIP,
    CLIP_FC,
    DENOISER,
    DOWN,
    FLUX,
    PROJ,
    QKV,
    T5,
    T5_DOWN,
    T5_KEY,
    int8,
    tensors,
)
from scaled_layers import TYPES, assert_quantized, convert, header_of, layer_of, quantized_names
from support import (
    load_safetensors,
    notice_codes,
    report,
    save_safetensors,
    snapshot,
    togguf,
)

T5_PREFIX, CLIP_PREFIX = (f"text_encoders.{name}.transformer." for name in ("t5xxl", "clip_l"))


@pytest.fixture
def flux(tmp_path):
    return save_safetensors(tmp_path / "flux.safetensors", tensors(FLUX), {"config": "{}"})


@pytest.mark.parametrize("type_name", TYPES)
def test_the_file_is_as_the_dry_run_says(flux, type_name):
    planned = report("convert", flux, "-t", type_name, "--dry-run")["outputs"][0]
    togguf("convert", flux, "-t", type_name)
    path = flux.with_name(f"flux-{type_name.upper()}.safetensors")
    assert (planned["path"], planned["bytes"]) == (str(path), path.stat().st_size)
    header, written = header_of(path), load_safetensors(path)
    assert header.pop("__metadata__")["config"] == "{}"
    assert all(header[entry["name"]]["dtype"] == entry["type"] for entry in planned["tensors"])

    assert quantized_names(written) == {QKV, PROJ, DOWN}
    for name, values in tensors(FLUX).items():
        assert name in (QKV, PROJ, DOWN) or written[name].tobytes() == values.tobytes()
    spans = sorted(entry["data_offsets"] for entry in header.values())
    assert [start for start, _ in spans[1:]] == [end for _, end in spans[:-1]]
    assert all(header[name]["data_offsets"][0] % written[name].itemsize == 0 for name in header)


def test_a_file_does_not_depend_on_the_types_that_are_made_with_it(flux, tmp_path):
    types = ["q8_0", *TYPES, "bf16"]
    togguf("convert", flux, "-t", ",".join(types), "--verify", "-o", f"{tmp_path}/all/{{type}}/")
    for type_name in types:
        togguf("convert", flux, "-t", type_name, "-o", f"{tmp_path}/each/{{type}}/")
    together = snapshot(tmp_path / "all")
    assert together == snapshot(tmp_path / "each")
    assert sum(name.endswith(".safetensors") for name in together) == len(TYPES)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("-t int8 -o out.gguf", ".safetensors name"),
        ("-t q8_0,fp8 -o {type}.gguf", ".safetensors name"),
        ("-t q8_0 --tensor-type qkv=fp8", ".safetensors name"),
        ("-t int8 --tensor-type qkv=q4_k", ".gguf file"),
        ("-t fp8 --runtime sdcpp", "sdcpp"),
        ("-t int8 --runtime diffusers", "diffusers"),
    ],
)
def test_a_type_that_the_container_or_runtime_lacks_is_a_usage_error(flux, options, words):
    result = togguf("convert", flux, *options.split(), status=2, cwd=flux.parent)
    assert words in result.stderr
    assert list(flux.parent.iterdir()) == [flux]


def test_rules_mix_the_formats(flux, tmp_path):
    policy = tmp_path / "policy.json"
    policy.write_text(json.dumps({"version": 1, "rules": [{"match": "img_in.*", "type": "int8"}]}))
    rules = ["--tensor-type", "qkv=fp8", "--tensor-type", f"{DOWN}=f32", "--policy", policy]
    written, source = convert(flux, "int8-convrot", *rules), tensors(FLUX)
    for name, type_name in (QKV, "fp8"), (PROJ, "int8-convrot"), ("img_in.weight", "int8"):
        assert_quantized(layer_of(written, name), source[name], type_name)
    assert written[DOWN].dtype == np.float32 and written["img_in.bias"].dtype == BF16


def test_the_sources_table_of_layers_is_not_carried_over(tmp_path):
    layers = int8(QKV, 64, 256)
    del layers[QKV.replace("weight", "comfy_quant")]
    table = {"layers": {QKV.removesuffix(".weight"): {"format": "int8_tensorwise"}}}
    metadata = {"_quantization_metadata": json.dumps(table)}
    source = save_safetensors(tmp_path / "in.safetensors", tensors(FLUX) | layers, metadata)
    assert_quantized(
        layer_of(convert(source, "fp8"), QKV), layers[QKV] * layers[QKV + "_scale"], "fp8"
    )
    assert "_quantization_metadata" not in header_of(tmp_path / "out.safetensors")["__metadata__"]


def test_markers_that_a_gguf_file_was_left_with_are_dropped(tmp_path):
    markers = dict.fromkeys(["scaled_fp8", QKV.replace("weight", "input_scale")], np.ones(2, "f4"))
    save_gguf(tmp_path / "in.gguf", tensors(FLUX, np.float32) | markers)
    assert not markers.keys() & convert(tmp_path / "in.gguf", "fp8").keys()


def test_text_encoders_follow_only_their_own_type_beside_a_denoiser(tmp_path):
    whole = tensors(FLUX, prefix=DENOISER) | tensors(T5, prefix=T5_PREFIX)
    whole |= tensors(CLIP, prefix=CLIP_PREFIX) | tensors({"vae.decoder.mid.0.q.weight": (64, 64)})
    source = save_safetensors(tmp_path / "whole.safetensors", whole)
    denoiser = {DENOISER + name for name in (QKV, PROJ, DOWN)}
    assert quantized_names(convert(source, "int8")) == denoiser
    written = convert(source, "int8", "--text-encoder-type", "fp8", "--vae-type", "fp8")
    # ComfyUI would take the codes of CLIP or a VAE for weights.
    assert quantized_names(written) == denoiser | {T5_PREFIX + T5_KEY, T5_PREFIX + T5_DOWN}
    assert written[CLIP_PREFIX + CLIP_FC].dtype == BF16
    alone = convert(source, "int8", "--component", "text-encoder:t5xxl")
    assert quantized_names(alone) == {T5_KEY, T5_DOWN}


def test_a_text_encoder_beside_a_denoiser_keeps_its_own_format(tmp_path):
    encoder = tensors(T5, float8_e4m3fn, T5_PREFIX) | int8(T5_PREFIX + T5_DOWN, 64, 256)
    source = save_safetensors(tmp_path / "in.safetensors", tensors(FLUX, prefix=DENOISER) | encoder)
    written = convert(source, "int8-convrot")
    assert {name: written[name].tobytes() for name in written if name.startswith(T5_PREFIX)} == {
        name: values.tobytes() for name, values in encoder.items()
    }


def test_the_user_is_told_if_nothing_can_be_quantized(tmp_path):
    source = save_safetensors(tmp_path / "clip.safetensors", tensors(CLIP))
    assert "nothing-quantized" in notice_codes(report("convert", source, "-t", "fp8"))


def test_diffusers_layers_are_fused_before_they_are_quantized(tmp_path):
    names = [f"transformer_blocks.0.attn.to_{part}.weight" for part in "qkv"]
    shapes = dict.fromkeys(names, (64, 256)) | {"x_embedder.weight": (256, 64)}
    for layer in "attn.to_q", "attn.to_k", "attn.to_v", "proj_mlp":
        shapes[f"single_transformer_blocks.0.{layer}.weight"] = (64, 256)
    parts = tensors(shapes)
    source = save_safetensors(tmp_path / "in.safetensors", parts)
    fused = np.concatenate([parts[name] for name in names])
    for type_name in TYPES:
        written = convert(source, type_name)
        assert_quantized(layer_of(written, QKV), fused, type_name)


def damage(path, name, change):
    """Writes a copy in which `change` has altered one tensor in place, or left it out."""
    written = {key: value.copy() for key, value in load_safetensors(path).items()}
    change(written[name]) if change else written.pop(name)
    return save_safetensors(
        path.with_name("bad.safetensors"), written, header_of(path)["__metadata__"]
    )


@pytest.mark.parametrize("type_name", TYPES)
def test_verify_finds_damage(flux, type_name):
    written, path = convert(flux, type_name), flux.with_name("out.safetensors")
    found = report("verify", path, "--source", flux)
    values = tensors(FLUX)[QKV].astype(np.float64)
    expected = np.linalg.norm(layer_of(written, QKV).values - values) / np.linalg.norm(values)
    errors = {entry["name"]: entry["relative_rmse"] for entry in found["tensors"]}
    assert errors[QKV] == pytest.approx(expected, rel=1e-3) and found["notices"] == []

    def change_a_code(codes):
        codes.view(np.uint8)[5, 5] ^= 0x10

    for name, change, code in [
        (QKV, change_a_code, "differs"),
        (QKV + "_scale", lambda scale: np.multiply(scale, 1.1, out=scale), "differs"),
        (QKV + "_scale", lambda scale: scale.fill(np.nan), "non-finite"),
        (QKV.replace("weight", "comfy_quant"), None, "unloadable"),
    ]:
        found = report("verify", damage(path, name, change), "--source", flux, status=None)
        assert not found["ok"] and code in notice_codes(found)


def test_a_batch_skips_what_is_up_to_date(flux, tmp_path):
    def skipped(*options):
        job = report("batch", flux, "-t", "q8_0,int8,fp8", "-o", tmp_path / "out", *options)
        return [output["skipped"] for output in job["jobs"][0]["outputs"]]

    assert skipped() == [False] * 3
    assert skipped("--verify") == [True] * 3
    (tmp_path / "out/flux-FP8.safetensors").unlink()
    assert skipped() == [True, True, False]
    changed = tensors(FLUX)
    changed[QKV][100, 100] = 3
    save_safetensors(flux, changed, {"config": "{}"})
    assert skipped() == [False] * 3
    written = load_safetensors(tmp_path / "out/flux-FP8.safetensors")
    assert_quantized(layer_of(written, QKV), changed[QKV], "fp8")
    assert skipped("--effort", "best") == [False] * 3


@pytest.mark.parametrize("kind", ["llama", "qwen3", "gemma2", "gemma3_text", "t5"])
def test_text_encoders_are_written_as_they_were_trained(tmp_path, kind):
    folder, gguf = tmp_path / "model", tmp_path / "model.gguf"
    save_folder(folder, kind)
    togguf("convert", folder, "--runtime", "llamacpp", "-t", "f32", "-o", gguf)
    trained = tensors_of(kind)
    allow = ["--allow", "missing-metadata"]  # ComfyUI wants the tokenizer.model of Gemma
    for source in folder, gguf:
        written = convert(source, "int8", *allow)
        quantized = quantized_names(written)
        assert len(quantized) == 14
        for name, values in trained.items():
            if name in quantized:
                assert_quantized(layer_of(written, name), values, "int8")
            else:  # Gemma's norms have had 1 added and taken away.
                np.testing.assert_allclose(written[name], values, atol=1e-7, rtol=0)
        assert report("verify", tmp_path / "out.safetensors", "--source", source, *allow)["ok"]


def test_a_t5_whose_scales_comfyui_ignores_gets_none(tmp_path):
    shapes = T5 | {T5_KEY: (64, 768), T5_DOWN: (768, 256), "shared.weight": (96, 768)}
    source = save_safetensors(tmp_path / "t5.safetensors", tensors(shapes))
    assert not quantized_names(convert(source, "int8"))
    whole = tensors(FLUX, prefix=DENOISER) | tensors(shapes, prefix="text_encoders.t5.transformer.")
    source = save_safetensors(tmp_path / "all.safetensors", whole)
    quantized = quantized_names(convert(source, "int8", "--text-encoder-type", "fp8"))
    assert quantized and all(name.startswith(DENOISER) for name in quantized)
