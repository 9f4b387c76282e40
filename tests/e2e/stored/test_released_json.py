"""Policy files and job files of version 1 must keep their meaning, in UTF-8 and in UTF-16."""

import shutil

import gguf
import numpy as np
import pytest
import released
from containers import quantized, save_gguf, save_old_imatrix
from planning import (
    DENOISER,
    DOWN,
    FLUX,
    PROJ,
    QKV,
    T5_DOWN,
    T5_KEY,
    all_in_one,
    convert,
    plan,
    refusal,
    tensors,
)
from support import Gguf, notice_codes, report, save_safetensors, weights

MATRIX = (64, 256)


@pytest.fixture(params=["", "-utf16"], ids=["utf-8", "utf-16"])
def encoding(request):
    return request.param


@pytest.fixture
def policy(encoding):
    return ["--policy", released.FOLDER / f"policy-v1{encoding}.json"]


@pytest.fixture
def folder(tmp_path):
    """The policy detects its family only in a folder of such a name."""
    (tmp_path / "aurora-2").mkdir()
    return tmp_path / "aurora-2"


def q4_0(values):
    return quantized(values, "Q4_0")


def aurora(*names):
    return tensors({f"{name}.weight": MATRIX for name in ["aurora", *names]}, np.float32)


def test_policy_patterns_roles_and_rules_give_their_types(folder, policy):
    expected = {
        "plain": "Q4_K",
        "ruled": "Q5_1",
        "left": "F16",
        "protected": "F32",
        "half": "F16",
        "float": "BF16",
        "parameter": "F32",
        "hazard": "BF16",
        "tokens": "Q8_0",
        "patches": "Q8_0",
        "sensitive": "Q8_0",
        "aliased": "Q4_0",
    }
    model = aurora(*(f"blocks.0.{layer}" for layer in expected))
    model |= tensors({"blocks.0.experts.weight": (64, *MATRIX)})
    like = save_gguf(folder.parent / "like.gguf", {"blk.0.alias.weight": q4_0(weights(0, *MATRIX))})
    planned = plan(folder, model, *policy, "-t", "q4_k_m", "--safe-activations", "--like", like)
    assert (planned.document["family"], planned.document["architecture"]) == ("aurora", "wan")
    assert planned.types == {
        "aurora.weight": "F32",  # "cautious" protects what is outside the blocks
        "blocks.0.experts.weight": "Q4_K",
        **{f"blocks.0.{layer}.weight": kind for layer, kind in expected.items()},
    }
    assert "aurora_config" in planned.notice("runtime-conflict")["message"]


def test_policy_promotions_reach_their_blocks(folder, policy):
    promoted = {
        "value": ("Q6_K", {0, 1}),
        "down": ("Q5_K", {0}),
        "out": ("Q5_K", {0, 4}),
        "qkv": ("Q6_K", {0, 3}),
    }
    model = aurora(*(f"blocks.{block}.{layer}" for block in range(5) for layer in promoted))
    types = plan(folder, model, *policy, "-t", "q4_k_m").types
    for layer, (kind, blocks) in promoted.items():
        expected = [kind if block in blocks else "Q4_K" for block in range(5)]
        assert [types[f"blocks.{block}.{layer}.weight"] for block in range(5)] == expected


def test_policy_renames_and_drops(folder, policy):
    layers = [f"stages.0.{layer}" for layer in ("q", "k", "v", "always", "last", "gain")]
    model = aurora(*layers, "stages.1.last", "debug", "copy", "spare")
    planned, file = convert(folder, model, *policy, "-t", "f32")
    source = {name.removesuffix(".weight"): values for name, values in model.items()}
    expected = {
        "aurora": source["aurora"],
        "spare": source["spare"],
        "blocks.0.qkv": np.concatenate([source[f"stages.0.{part}"] for part in "qkv"]),
        "blocks.0.swapped": np.roll(source["stages.0.always"], 32, axis=0),
        "blocks.0.swapped_last": source["stages.0.last"],
        "blocks.1.swapped_last": np.roll(source["stages.1.last"], 32, axis=0),
        "blocks.0.gain": source["stages.0.gain"] + 1,
    }
    assert set(file.tensors) == {f"{name}.weight" for name in expected}
    for name, values in expected.items():
        assert np.array_equal(file.tensors[f"{name}.weight"].values, values), name
    reasons = {dropped["name"]: dropped["reason"] for dropped in planned.document["dropped"]}
    assert reasons == {"debug.weight": "für Tests ✓", "copy.weight": "a copy"}


def test_policy_detection_and_layouts(folder, policy):
    def family(parent, model):
        return plan(parent, model, *policy).document["family"]

    assert family(folder, aurora()) == "aurora"
    assert family(folder.parent, aurora()) == "generic"
    assert family(folder, tensors({"aurora.weight": (32, 256)})) == "generic"
    labelled = save_gguf(folder.parent / "a.gguf", {"a.weight": weights(0, 4)}, label="aurora")
    assert family(folder.parent, labelled) == "aurora"
    other_layout = tensors({"borealis.weight": MATRIX, "blocks.0.plain.weight": MATRIX})
    assert set(plan(folder, other_layout, *policy).types) == set(aurora("blocks.0.plain"))
    error = refusal(folder, tensors({"australis.weight": MATRIX}), *policy)
    assert error["code"] == "unsupported"


def test_policy_extends_a_built_in_family(folder, policy):
    types = plan(folder, tensors(FLUX), *policy, "-t", "q4_k_m").types
    assert [types[name] for name in (QKV, PROJ, DOWN)] == ["F32", "Q4_K", "Q6_K"]


def test_policy_keys_about_other_components(folder, policy):
    denoiser = {DENOISER + name: values for name, values in aurora().items()}
    vae = tensors({"vae.decoder.conv_in.weight": (32, 32, 3, 3)}, np.float32)
    planned = plan(folder, denoiser | vae, *policy, "--vae-type", "f16", "--runtime", "sdcpp")
    assert planned.types["vae.decoder.conv_in.weight"] == "F32"
    assert "runtime-conflict" in planned.codes

    shapes = {"words.weight": (1, 4), "a.query.weight": (8, 4)}
    whole = denoiser | tensors(shapes, prefix="text_encoders.mine.transformer.")
    assert "text_encoders.llm.words.weight" in plan(folder, whole, *policy, "--runtime=sdcpp").types

    (folder / "config.json").write_text("{}")
    (folder / "aurora.model").write_bytes(released.SENTENCEPIECE.tobytes())
    _, file = convert(folder, tensors(shapes), *policy)
    interleaved = tensors(shapes)["a.query.weight"][[0, 2, 1, 3, 4, 6, 5, 7]]
    assert np.array_equal(file.tensors["a.query.weight"].values, interleaved)
    assert file.tensors["spiece_model"].bytes == released.SENTENCEPIECE.tobytes()
    assert file.metadata["tokenizer.ggml.tokens"] == ["a"]


@pytest.mark.parametrize("engine", ["dit", "lm", "text-enc", "vae"])
def test_policy_engine_brings_ace_steps_rules(folder, policy, engine):
    source = released.save_source("0.1.0-acestep-dit.gguf", folder)
    _, file = convert(folder, source, *policy, "--arch", f"my-{engine}", "--rotation", "auto")
    assert file.metadata[f"acestep-{engine}.block_count"] == 1
    assert ("silence_latent" in file.tensors) == (engine == "dit")
    assert ("acestep.convrot_map" in file.metadata) == (engine == "dit")
    assert file.tensors[released.DIT_LAYERS[0] + ".weight"].type == (
        "Q8_0" if engine == "dit" else "BF16"
    )


def write_job_inputs(folder):
    """Returns the tensors of the FLUX.1 model."""
    flux = tensors(FLUX, np.float32)
    save_safetensors(folder / "flux.safetensors", flux)
    save_safetensors(folder / "whole.safetensors", all_in_one())
    with_nan = flux[PROJ].copy()
    with_nan[0, 0] = np.nan
    save_safetensors(folder / "nan.safetensors", flux | {PROJ: with_nan})
    save_safetensors(folder / "dit.safetensors", released.FILES["0.1.0-acestep-dit.gguf"][0])
    shutil.copy(released.FOLDER / "0.1.0-acestep-dit.gguf", folder / "donor.gguf")
    save_gguf(folder / "like.gguf", {DOWN: q4_0(flux[DOWN])})
    save_old_imatrix(folder / "imatrix.dat", dict.fromkeys([QKV, PROJ], np.ones(256)))
    (folder / "rules.json").write_text('{"version": 1, "rules": {"match": "qkv", "type": "q5_1"}}')
    (folder / "out").mkdir()
    (folder / "out/rules.gguf").write_text('only "force" replaces this')
    return flux


def test_job_file(tmp_path, encoding):
    flux = write_job_inputs(tmp_path)
    job_file = shutil.copy(released.FOLDER / f"jobs-v1{encoding}.json", tmp_path)
    jobs = report("batch", "--jobs", job_file)["jobs"]
    assert [job["status"] for job in jobs] == ["converted"] * 7
    assert [job["verified"] for job in jobs] == [False, False, True, False, False, False, False]
    files = {path.stem: Gguf(path) for path in tmp_path.glob("out/*.gguf")}

    def types(stem, *names):
        return [files[stem].tensors[name].type for name in names]

    assert types("flux-Q8_0", PROJ) + types("flux-Q4_0", PROJ) == ["Q8_0", "Q4_0"]
    assert types("rules", PROJ, QKV, DOWN) == ["Q5_0", "Q5_1", "Q4_0"]

    t5 = "text_encoders.t5xxl.transformer."
    names = [DENOISER + PROJ, t5 + T5_KEY, t5 + T5_DOWN, "vae.decoder.conv_in.weight"]
    assert types("components", *names) == ["Q4_K", "Q8_0", "BF16", "F16"]
    keys = ["general.name", "test.text", "test.count", "togguf.runtime"]
    assert [files["components"].metadata[key] for key in keys] == ["modèle ✓", "a", 3, "sdcpp"]

    assert (tmp_path / "out/budget.gguf").stat().st_size <= 110_000
    assert "imatrix-partial" in notice_codes(jobs[3])  # the importance matrix lacks one layer

    flux[PROJ][0, 0] = 0
    plainly_rounded = gguf.quantize(flux[PROJ], gguf.GGMLQuantizationType.Q4_0)
    assert files["zeroed"].tensors[PROJ].bytes == plainly_rounded.tobytes()

    assert "acestep.convrot_map" in files["kept"].metadata
    assert "acestep.convrot_map" not in files["undone"].metadata
