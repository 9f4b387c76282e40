"""What the loaders of acestep.cpp and HOT-Step-CPP need of a file's names, types and keys."""

import json

import numpy as np
import pytest
from acestep_models import (
    DIT,
    DIT_CONFIG,
    QWEN3,
    QWEN3_CONFIG,
    dit_folder,
    qwen3_folder,
    write_config,
)
from planning import DENOISER, convert, int8, plan, refusal, saved, tensors
from support import report, togguf

LM = "acestep-5Hz-lm-0.6B"


def warnings(document):
    return " ".join(n["message"] for n in document["notices"] if n["level"] == "warning")


def assert_refused(tmp_path, source, words, *options):
    """`convert` refuses in these words, and so does `verify` from the allowed file alone."""
    assert words in refusal(tmp_path, source, *options)["message"]
    allow = ["--allow", "missing-metadata,config-mismatch,incomplete-model"]
    planned, _ = convert(tmp_path, source, *options, *allow)
    assert words in warnings(planned.document)
    assert words in warnings(report("verify", tmp_path / "out.gguf", *allow))
    assert words in togguf("verify", tmp_path / "out.gguf", status=3).stderr


def without(config, key):
    return {name: value for name, value in config.items() if name != key}


@pytest.mark.parametrize("mix", ["auto", "f16", "bf16", "q8_0"])
def test_null_condition_emb_is_never_f16(tmp_path, mix):
    source = dit_folder(tmp_path, dtype=np.float16)
    planned, _ = convert(tmp_path, source, "-t", mix, "--verify", "--strict")
    assert planned.types["null_condition_emb"] == ("BF16" if mix == "bf16" else "F32")
    ruled = plan(tmp_path, source, "-t", mix, "--tensor-type", "null_condition=f16")
    assert ruled.types["null_condition_emb"] != "F16"


def test_verify_refuses_an_f16_null_condition_emb(tmp_path):
    policy = tmp_path / "policy.json"
    engine = {"runtime": "acestep", "config": "acestep.config_json"}
    family = {"name": "lax", "label": "acestep-dit", "engine": engine}
    policy.write_text(json.dumps({"version": 1, "families": [family]}))
    convert(tmp_path, dit_folder(tmp_path, dtype=np.float16), "--policy", policy, "--arch", "lax")
    notices = report("verify", tmp_path / "out.gguf", status=3)["notices"]
    assert any("'null_condition_emb': it is F16" in notice["message"] for notice in notices)


def test_rows_that_do_not_fit_the_mix_stay_unquantized(tmp_path):
    narrow = ["tokenizer.audio_acoustic_proj.weight", "encoder.timbre_encoder.embed_tokens.weight"]
    for mix, expected in [("q4_k_m", "BF16"), ("q6_k", "BF16"), ("q8_0", "Q8_0")]:
        types = plan(tmp_path, dit_folder(tmp_path), "-t", mix).types
        assert [types[name] for name in narrow] == [expected] * 2


def test_the_text_encoder_loses_its_prefix(tmp_path):
    source = qwen3_folder(tmp_path, "Qwen3-Embedding-0.6B", prefix="model.")
    _, file = convert(tmp_path, source, "--verify", "--strict")
    assert list(file.tensors) == sorted(QWEN3)


def vae_names(numbered, kernel=("weight_g", "weight_v")):
    """The VAE's tensors in the order of its modules, under their numbers or their names."""

    def module(prefix, children):
        if children == "snake":
            return [f"{prefix}.alpha", f"{prefix}.beta"]
        if children == "conv":
            return [f"{prefix}.{name}" for name in [*kernel, "bias"]]
        return [
            name
            for i, (child, inner) in enumerate(children.items())
            for name in module(f"{prefix}.layers.{i}" if numbered else f"{prefix}.{child}", inner)
        ]

    def half(prefix, block):
        blocks = {f"block.{i}": block for i in range(5)}
        return module(prefix, {"conv1": "conv", **blocks, "snake1": "snake", "conv2": "conv"})

    unit = {"snake1": "snake", "conv1": "conv", "snake2": "snake", "conv2": "conv"}
    units = {f"res_unit{i}": unit for i in (1, 2, 3)}
    decoder = half("decoder", {"snake1": "snake", "conv_t1": "conv", **units})
    return decoder + half("encoder", {**units, "snake1": "snake", "conv1": "conv"})


PARAMETRIZED = ("parametrizations.weight.original0", "parametrizations.weight.original1")


@pytest.mark.parametrize(
    "names", [vae_names(True), vae_names(True, PARAMETRIZED), vae_names(False, PARAMETRIZED)]
)
def test_the_vae_gets_the_engines_names(tmp_path, names):
    snake = (4,) if "layers" in names[0] else (1, 4, 1)
    model = tensors({n: snake if n.endswith(("alpha", "beta")) else (2, 2, 12) for n in names})
    write_config(tmp_path, {})
    _, file = convert(tmp_path, model, "--verify", "--strict")
    assert file.metadata["general.architecture"] == "acestep-vae"
    assert list(file.tensors) == sorted(vae_names(False))
    for source, output in zip(names, vae_names(False), strict=True):
        assert file.tensors[output].bytes == model[source].tobytes(), output
        assert file.tensors[output].shape == ((1, 4, 1) if "snake" in output else (2, 2, 12))
    togguf("verify", tmp_path / "out.gguf", "--strict", "--source", tmp_path / "model.safetensors")


def test_the_vae_of_an_all_in_one_checkpoint(tmp_path):
    model = tensors(DIT, prefix=DENOISER) | tensors(
        dict.fromkeys(vae_names(True), (4,)), prefix="vae."
    )
    planned = plan(tmp_path, model, "--component", "vae", "--arch", "acestep-vae")
    assert planned.types == dict.fromkeys(vae_names(False), "BF16")


def test_a_vae_with_other_strides_is_not_taken_for_it(tmp_path):
    model = tensors(dict.fromkeys(vae_names(True), (2, 2, 16)))
    assert plan(tmp_path, model).document["family"] != "acestep-vae"
    assert list(plan(tmp_path, model, "--arch", "acestep-vae").types) == sorted(vae_names(False))


def test_rope_theta_as_transformers_5_saves_it(tmp_path):
    config = without(DIT_CONFIG, "rope_theta") | {"rope_parameters": {"rope_theta": 5000}}
    _, file = convert(tmp_path, dit_folder(tmp_path, config), "--verify", "--strict")
    assert file.metadata["acestep-dit.rope.freq_base"] == 5000


@pytest.mark.parametrize("key", ["num_hidden_layers", "sliding_window", "rope_theta", "head_dim"])
def test_a_config_that_lacks_a_needed_key(tmp_path, key):
    for config in without(DIT_CONFIG, key), DIT_CONFIG | {key: None}, DIT_CONFIG | {key: 0}:
        assert_refused(tmp_path, dit_folder(tmp_path, config), f"value for the config's {key},")


def test_set_can_give_or_spoil_a_key(tmp_path):
    source = dit_folder(tmp_path, without(DIT_CONFIG, "patch_size"))
    convert(tmp_path, source, "--set", "acestep.patch_size=uint:2", "--verify", "--strict")
    assert_refused(tmp_path, source, "patch_size", "--set", "acestep.patch_size=int:2")


@pytest.mark.parametrize(
    "key",
    sorted(
        set(DIT_CONFIG) - {"vocab_size", "rms_norm_eps", "rope_theta", "sliding_window", "is_turbo"}
    ),
)
def test_a_dit_config_that_does_not_fit(tmp_path, key):
    assert_refused(tmp_path, dit_folder(tmp_path, DIT_CONFIG | {key: DIT_CONFIG[key] * 2}), key)


@pytest.mark.parametrize(
    "change", [{"num_hidden_layers": 1}, {"vocab_size": 9}, {"head_dim": None}]
)
def test_an_lm_config_that_does_not_fit(tmp_path, change):
    assert_refused(tmp_path, qwen3_folder(tmp_path, LM, QWEN3_CONFIG | change), *change)


def test_a_short_silence_latent(tmp_path):
    assert_refused(tmp_path, dit_folder(tmp_path, frames=14999), "15000 rows")


@pytest.fixture
def donor(tmp_path):
    convert(tmp_path, dit_folder(tmp_path), "--verify", "--strict", name="donor.gguf")
    return tmp_path / "donor.gguf"


@pytest.mark.parametrize("lost", [("encoder.", "tokenizer.", "detokenizer."), "null_condition_emb"])
def test_a_part_of_the_dit_with_a_donor(tmp_path, donor, lost):
    part = tensors({name: shape for name, shape in DIT.items() if not name.startswith(lost)})
    assert "lacks the donor's" in refusal(tmp_path, part, "--donor", donor)["message"]


def test_every_tensor_outside_the_blocks_is_required(tmp_path):
    # Only the larger models use the first. The second identifies the family.
    spared = ("timbre_encoder.special_token", "time_embed.linear_1.weight")
    lost = [name for name in DIT if ".layers." not in name and not name.endswith(spared)]
    folder = dit_folder(tmp_path, shapes={name: DIT[name] for name in DIT if name not in lost})
    message = plan(tmp_path, folder).notice("model-fragment")["message"]
    assert f"lacks {len(lost)} tensors" in message
    assert "{" not in message


@pytest.mark.parametrize(
    ("config", "turbo"),
    [
        (DIT_CONFIG | {"is_turbo": False}, False),
        (without(DIT_CONFIG, "is_turbo"), False),
        ({"is_turbo": False}, False),
        (DIT_CONFIG | {"is_turbo": False, "hidden_size": 512}, True),
        ({"theme": "dark"}, True),
    ],
)
def test_the_models_own_config_wins_over_the_donors(tmp_path, donor, config, turbo):
    write_config(tmp_path, config)
    planned, file = convert(tmp_path, tensors(DIT), "--donor", donor, "--verify", "--strict")
    assert planned.codes == (["config-ignored"] if turbo else [])
    _, again = convert(tmp_path, tmp_path / "out.gguf", "--donor", donor, name="again.gguf")
    for metadata in file.metadata, again.metadata:
        assert ("acestep.is_turbo" in metadata) == turbo
        assert json.loads(metadata["acestep.config_json"]).get("is_turbo", False) == turbo
        assert metadata["acestep-dit.embedding_length"] == 256


def test_the_limits_of_a_kept_rotation_are_told(tmp_path, donor):
    rotated = int8(
        "decoder.condition_embedder.weight", 256, 256, convrot=True, convrot_groupsize=64
    )
    source = saved(tmp_path, tensors(DIT) | rotated)
    planned, _ = convert(tmp_path, source, "--donor", donor, "--rotation", "keep")
    for document in planned.document, report("verify", tmp_path / "out.gguf"):
        assert "merge an adapter into such a file or train" in warnings(document)


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"needed_keys": ["width"]}, "needed_keys[0]: \"config_keys\" has no value 'width'"),
        ({"shapes": {"tensor": "a", "extents": ["rope_theta"]}}, "has no u32 'rope_theta'"),
        ({"config_keys": {"from": [], "to": "a"}}, "it must give a name"),
    ],
)
def test_a_policy_names_only_config_keys_that_it_has(tmp_path, keys, words):
    policy = tmp_path / "policy.json"
    policy.write_text(
        json.dumps({"version": 1, "families": {"name": "acestep-lm", "engine": keys}})
    )
    assert words in refusal(tmp_path, tensors(QWEN3), "--policy", policy, status=None)["message"]
