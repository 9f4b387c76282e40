"""ACE-Step's files, against the reference converter's and on generated models."""

import json

import numpy as np
import pytest
from acestep_models import (
    CONFIG,
    CROSS_K,
    CROSS_Q,
    CROSS_V,
    DOWN,
    GATE,
    LAYER,
    LAYERS,
    OUTSIDE,
    QWEN3,
    SILENCE,
    UP,
    K,
    Q,
    V,
    dit,
    model_folder,
    write_config_and_latent,
)
from layers import unrotate
from planning import BF16, DENOISER, VAE, convert, int8, plan, refusal, tensors
from support import Gguf, corpus, load_safetensors, relative_rmse, report, togguf

MAP = "acestep.convrot_map"


def names_stored_as_bf16(source):
    if source.suffix == ".gguf":
        return {name for name, tensor in Gguf(source).tensors.items() if tensor.type == "BF16"}
    stored = load_safetensors(source / "model.safetensors" if source.is_dir() else source)
    return {name for name, values in stored.items() if values.dtype == BF16}


def assert_matches(ours, reference, bf16_in_source):
    """Every tensor must have the reference's bytes, except BF16 computed from another type."""
    for key, value in reference.metadata.items():
        assert (ours.metadata[key], ours.types[key]) == (value, reference.types[key])
    assert (MAP in ours.metadata) == (MAP in reference.metadata)
    assert list(ours.tensors) == list(reference.tensors)
    for name, expected in reference.tensors.items():
        tensor = ours.tensors[name]
        assert (tensor.type, tensor.stored_shape) == (expected.type, expected.stored_shape), name
        if expected.type == "BF16" and name not in bf16_in_source:
            # The reference truncates to BF16 and togguf rounds, so they may be one step apart.
            slack = np.abs(expected.values) * 2**-7 + 1e-6 * np.abs(expected.values).max()
            assert (np.abs(tensor.values - expected.values) <= slack).all(), name
        else:
            assert tensor.bytes == expected.bytes, name


@pytest.mark.parametrize(
    ("source", "options", "reference"),
    [
        ("comfy-int8.safetensors", ["--name", "mini", "--rotation", "keep"], "expected-kept.gguf"),
        (
            "comfy-int8.safetensors",
            ["--name", "mini", "--no-runtime-rotation"],
            "expected-unrotated.gguf",
        ),
        ("comfy-int8.safetensors", ["--name", "mini"], "expected-unrotated.gguf"),
        ("original", ["--name", "acestep-v15-mini"], "donor.gguf"),
        ("expected-kept.gguf", ["--name", "mini", "--rotation", "keep"], "expected-kept.gguf"),
    ],
)
def test_the_reference_converters_files(tmp_path, source, options, reference):
    folder = corpus("acestep")
    donor = ["--donor", folder / "donor.gguf"] if source.startswith("comfy") else []
    _, file = convert(tmp_path, folder / source, *donor, *options, "--verify")
    assert_matches(file, Gguf(folder / reference), names_stored_as_bf16(folder / source))
    togguf("verify", tmp_path / "out.gguf", "--source", folder / source)


def test_the_full_size_dit_has_the_reference_mixes(tmp_path):
    import make_checkpoint

    specs = make_checkpoint.read_manifest(corpus("manifests", "acestep-v15.tsv"))
    write_config_and_latent(tmp_path)
    source = make_checkpoint.write_checkpoint(tmp_path / "m.safetensors", specs, sparse=True)
    spread = {0, 1, 3, 6, 9, 12, 15, 18, 21, 22, 23}
    for mix, base, raised, layers in [
        ("q2_k", "Q2_K", "Q4_K", range(4)),
        ("q3_k_m", "Q3_K", "Q5_K", spread),
        ("q3_k_l", "Q3_K", "Q5_K", range(24)),
        ("q4_k_s", "Q4_K", "Q5_K", range(4)),
        ("q4_k_m", "Q4_K", "Q6_K", spread),
        ("q5_k_m", "Q5_K", "Q6_K", spread),
        ("q5_k_s", "Q5_K", None, []),
    ]:
        planned = plan(
            tmp_path,
            source,
            "-t",
            mix,
            "--allow",
            "missing-metadata,config-mismatch,incomplete-model",
        )
        assert planned.document["architecture"] == "acestep-dit"
        for layer in range(24):
            names = ["cross_attn.v", "mlp.down", "self_attn.o", "self_attn.q"]
            types = [planned.types[f"decoder.layers.{layer}.{name}_proj.weight"] for name in names]
            important = raised if layer in layers else base
            assert types == [important, important, important if mix == "q3_k_l" else base, base]
        assert planned.types["detokenizer.embed_tokens.weight"] == "Q6_K"
        for name, entry in planned.entries.items():
            if len(entry["shape"]) != 2 or name == "silence_latent":
                assert entry["type"] in (["F32", "BF16"] if len(entry["shape"]) > 2 else ["F32"])


@pytest.fixture
def donor(tmp_path):
    folder = tmp_path / "acestep-v15-test"
    folder.mkdir()
    write_config_and_latent(folder)
    convert(folder, dit(), "--rotation", "keep", name="donor.gguf")
    return folder / "donor.gguf"


def test_a_folder_needs_no_donor(donor):
    file = Gguf(donor)
    assert list(file.tensors) == [
        *sorted([*LAYERS, *OUTSIDE, LAYER + "norm.weight"]),
        "silence_latent",
    ]
    assert np.array_equal(file.tensors["silence_latent"].values, SILENCE[0].T)
    assert file.tensors[LAYER + "norm.weight"].type == "BF16"
    assert file.metadata["acestep.config_json"] == json.dumps(CONFIG, separators=(",", ":"))
    assert {key: types for key, types in file.types.items() if key.startswith("acestep")} == {
        "acestep-dit.block_count": ["UINT32"],
        "acestep-dit.rope.freq_base": ["FLOAT32"],
        "acestep.fsq_input_levels": ["ARRAY", "INT32"],
        "acestep.config_json": ["STRING"],
        MAP: ["STRING"],
    }


@pytest.mark.parametrize(
    ("groups", "options", "undone"),
    [
        ({}, [], set()),
        ({}, ["--no-runtime-rotation"], LAYERS),
        ({}, ["-t", "q4_k"], LAYERS),
        ({DOWN: 128}, [], {DOWN}),
        ({K: 256}, [], {Q, K, V}),
        ({UP: 0}, [], {GATE, UP}),
        ({CROSS_Q: 16}, [], {CROSS_Q, CROSS_K, CROSS_V}),
        ({}, ["--tensor-type", "self_attn.v=bf16"], {Q, K, V}),
        ({}, ["--tensor-type", "cross_attn.q=bf16"], {CROSS_Q}),
        ({CROSS_V: 16}, [], {CROSS_K, CROSS_V}),
        ({CROSS_V: 16}, ["-t", "q8_0"], {CROSS_Q, CROSS_K, CROSS_V}),
    ],
)
def test_rotation_stays_only_where_the_engine_applies_it(tmp_path, donor, groups, options, undone):
    model = dit(groups)
    planned, file = convert(tmp_path, model, "--donor", donor, "--rotation", "auto", *options)
    kept = sorted(LAYERS - undone)
    assert file.metadata.get(MAP) == (";".join(f"{name}:64" for name in kept) or None)
    assert ("rotation-kept" in planned.codes) == bool(kept)
    for name in [*LAYERS, *OUTSIDE]:
        stored, group = model[name] * model[name + "_scale"], groups.get(name, 64)
        expected = stored if name in kept or group == 0 else unrotate(stored, group)
        assert relative_rmse(file.tensors[name].values, expected) < 0.1, name


def test_the_rotation_stays_only_on_request_or_in_the_reference_scripts_call(tmp_path, donor):
    assert MAP not in convert(tmp_path, dit(), "--donor", donor)[1].metadata
    planned = plan(tmp_path, dit(), "--donor", donor, "--rotation", "keep")
    assert planned.notice("rotation-kept")["level"] == "warning"
    togguf("convert", tmp_path / "model.safetensors", donor, tmp_path / "kept.gguf")
    assert MAP in Gguf(tmp_path / "kept.gguf").metadata


def test_a_rotated_gguf_can_be_undone(tmp_path, donor):
    _, file = convert(tmp_path, donor, "--rotation", "undo")
    expected = unrotate(Gguf(donor).tensors[Q].values, 64)
    assert MAP not in file.metadata and relative_rmse(file.tensors[Q].values, expected) < 0.005


def test_the_dit_of_a_whole_checkpoint_is_written_alone(tmp_path, donor):
    model = {DENOISER + name: values for name, values in dit().items()} | tensors(
        VAE, prefix="vae."
    )
    planned = plan(tmp_path, model, "--donor", donor)
    assert list(planned.types) == list(Gguf(donor).tensors) and len(planned.dropped) == len(VAE)


def test_a_donor_must_be_there_and_match(tmp_path, donor):
    assert "--donor" in refusal(tmp_path, dit())["message"]
    error = refusal(tmp_path, dit() | int8(Q, 16, 256) | int8(UP, 8, 64), "--donor", donor)
    assert error["code"] == "donor"
    assert f"{Q}: [16, 256], but [8, 256]" in error["message"] and UP in error["message"]
    planned = plan(tmp_path, dit() | tensors({"extra.bias": (4,)}), "--donor", donor)
    assert (
        "extra.bias" in planned.notice("not-in-donor")["message"] and "extra.bias" in planned.types
    )

    convert(tmp_path, tensors(VAE), name="other.gguf")
    assert "config_json" in refusal(tmp_path, dit(), "--donor", tmp_path / "other.gguf")["message"]
    convert(tmp_path, tensors(VAE), "--set", "acestep.config_json=str:{}", name="other.gguf")
    assert (
        "silence_latent" in refusal(tmp_path, dit(), "--donor", tmp_path / "other.gguf")["message"]
    )


@pytest.mark.parametrize(
    ("name", "label", "prefix", "embedding"),
    [
        ("acestep-5Hz-lm-4B", "acestep-lm", "model.", "Q8_0"),
        ("models--ACE-Step--acestep-5Hz-lm-4B/snapshots/1a2b", "acestep-lm", "model.", "Q8_0"),
        ("Qwen3-Embedding-0.6B", "acestep-text-enc", "", "BF16"),
    ],
)
def test_language_models_are_detected_by_their_folder(tmp_path, name, label, prefix, embedding):
    convert(tmp_path, model_folder(tmp_path, name, tensors(QWEN3)), name="first.gguf")
    planned, file = convert(tmp_path, tmp_path / "first.gguf", "-t", "q8_0")
    types = {prefix + key: "Q8_0" if len(shape) == 2 else "F32" for key, shape in QWEN3.items()}
    assert planned.types == types | {prefix + "embed_tokens.weight": embedding}
    assert not planned.codes
    assert (
        file.metadata.items()
        >= {
            "general.architecture": label,
            f"{label}.block_count": 2,
            "tokenizer.ggml.model": "gpt2",
        }.items()
    )
    assert file.metadata["tokenizer.ggml.tokens"] == ["a", "Ġb", "#"]
    assert file.metadata["tokenizer.ggml.merges"] == ["Ġ b", "# #"]
    assert ("acestep.tie_word_embeddings" in file.metadata) == (label == "acestep-lm")


@pytest.mark.parametrize("source", [".", "model.safetensors"])
def test_a_language_model_is_detected_from_inside_its_folder(tmp_path, source):
    folder = model_folder(tmp_path, "acestep-5Hz-lm-4B", tensors(QWEN3))
    assert report("convert", source, "-n", cwd=folder)["family"] == "acestep-lm"


def test_a_long_vocabulary_is_read_whole(tmp_path):
    folder = model_folder(tmp_path, "acestep-5Hz-lm-4B", tensors(QWEN3))
    tokens = [f'{i}",\\{"," * (i % 7)}é\\' for i in range(3000)]
    ids = {token: i for i, token in reversed(list(enumerate(tokens)))}
    (folder / "vocab.json").write_text(json.dumps(ids, indent=1))
    assert convert(tmp_path, folder)[1].metadata["tokenizer.ggml.tokens"] == tokens
    for damaged in ["", "[1, 2]", json.dumps(ids)[:-1], json.dumps(ids | {"again": 5})]:
        (folder / "vocab.json").write_text(damaged)
        assert "vocab.json: it must be" in refusal(tmp_path, folder)["message"]


def test_any_other_folder_needs_arch(tmp_path):
    folder = model_folder(tmp_path, "download", tensors(QWEN3, prefix="model."))
    assert plan(tmp_path, folder).document["family"] == "qwen3"
    (folder / "merges.txt").unlink()
    planned = plan(
        tmp_path, folder, "--arch", "acestep-lm", "-t", "q5_k_m", "--allow", "missing-metadata"
    )
    assert list(planned.types.items())[0] == ("model.embed_tokens.weight", "Q6_K")
    assert "merges.txt" in planned.notice("missing-metadata")["message"]


@pytest.mark.parametrize(
    "options", [[], ["-t", "f32"], ["--vae-type", "f16"], ["--tensor-type", "*=q8_0"]]
)
def test_the_vae_is_always_bf16(tmp_path, options):
    shapes = {
        "decoder.block.0.snake1.alpha": (1, 8, 1),
        "decoder.conv1.bias": (8,),
        "a.weight": (8, 256),
    }
    planned = plan(tmp_path, model_folder(tmp_path, "vae", tensors(shapes, np.float32)), *options)
    assert planned.document["architecture"] == "acestep-vae"
    assert set(planned.types.values()) == {planned.output["type"]} == {"BF16"}
