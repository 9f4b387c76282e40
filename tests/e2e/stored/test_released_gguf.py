"""GGUF files that a release wrote must still open, verify and convert to the right values."""

import numpy as np
import pytest
import released as r
from layers import unrotate
from planning import convert, saved
from reading import decode
from support import Gguf, notice_codes, report, togguf


def by_short_name(tensors):
    """Without the component's prefix."""
    prefixes = (r.DENOISER, r.LLAMA_PREFIX, r.T5_PREFIX, "text_encoders.llm.")
    for prefix in prefixes:
        tensors = {name.removeprefix(prefix): values for name, values in tensors.items()}
    return tensors


def assert_same_tensors(got, expected, tolerance=0):
    assert got.keys() == expected.keys()
    for name, values in expected.items():
        assert got[name].shape == values.shape, name
        assert np.abs(got[name] - values.astype(np.float64)).max() <= tolerance, name


def test_every_stored_file_has_a_source():
    assert {path.name for path in r.FOLDER.glob("*.gguf")} == {*r.FILES, r.MERGED.name}


def test_the_record_of_a_merged_adapter_is_read_and_passed_on(tmp_path):
    source, adapter = r.save_merged_sources(tmp_path)
    verify = ["verify", r.MERGED, "--source", source, "--lora"]
    assert "adapter-mismatch" not in notice_codes(report(*verify, f"{adapter}:2"))
    assert "adapter-mismatch" in notice_codes(report(*verify, adapter, status=3))

    _, again = convert(tmp_path, r.MERGED)
    assert again.metadata["togguf.adapters"] == Gguf(r.MERGED).metadata["togguf.adapters"]
    name = f"{r.CHANGED}.weight"
    assert np.array_equal(again.tensors[name].values, r.floats(r.FLUX)[name] + 2 * r.DIFFERENCE)


@pytest.mark.parametrize("name", r.FILES)
def test_it_opens_as_the_family_that_it_records(name):
    stored, document = Gguf(r.FOLDER / name), report("inspect", r.FOLDER / name)
    assert document["family"] == stored.metadata["togguf.family"]
    assert {tensor["name"]: tuple(tensor["shape"]) for tensor in document["tensors"]} == {
        name: tensor.shape for name, tensor in stored.tensors.items()
    }


@pytest.mark.parametrize("name", r.FILES)
def test_it_verifies_against_its_source_and_no_other(tmp_path, name):
    togguf("verify", r.FOLDER / name)
    togguf("verify", r.FOLDER / name, "--source", r.save_source(name, tmp_path))
    tensors = r.FILES[name][0]
    saved(tmp_path, tensors | {key: -tensors[key] for key in tensors if key.endswith(".weight")})
    togguf("verify", r.FOLDER / name, "--source", tmp_path / "model.safetensors", status=3)


@pytest.mark.parametrize("name", r.FILES)
def test_converting_it_again_applies_nothing_twice(tmp_path, name):
    stored = Gguf(r.FOLDER / name)
    options = ["--runtime", stored.metadata.get("togguf.runtime", "any"), "--rotation", "auto"]
    _, again = convert(tmp_path, r.FOLDER / name, *options)
    assert_same_tensors(
        {name: tensor.values for name, tensor in again.tensors.items()},
        {name: tensor.values for name, tensor in stored.tensors.items()},
    )
    for key in ("togguf.family", "acestep.convrot_map", "tokenizer.ggml.tokens"):
        assert again.metadata.get(key) == stored.metadata.get(key)


@pytest.mark.parametrize(
    ("name", "shapes", "tolerance"),
    [
        ("0.1.0-llama.gguf", r.LLAMA, 0),
        ("0.1.0-t5-component.gguf", r.T5, 0),
        ("0.1.0-flux-sdcpp.gguf", r.FLUX | r.LLAMA, 0),
        ("0.1.0-wan.gguf", r.WAN, 0),
        # One step of Q8_0, for values up to 1/2.
        ("0.1.0-sd1-comfyui.gguf", r.UNET, 0.5 / 127),
    ],
)
def test_safetensors_from_it_has_the_values_of_the_source(name, shapes, tolerance):
    assert_same_tensors(by_short_name(decode(r.FOLDER / name)[0]), r.floats(shapes), tolerance)


def test_safetensors_from_gemma_3_has_llama_cpp_names_and_norms():
    source = {name: values.astype(np.float32) for name, values in r.floats(r.GEMMA3).items()}
    tensors, _ = decode(r.FOLDER / "0.1.0-gemma3.gguf")
    assert tensors.pop("spiece_model").tobytes() == r.SENTENCEPIECE.tobytes()
    expected = {
        "token_embd.weight": source["model.embed_tokens.weight"],
        "output_norm.weight": source["model.norm.weight"] + 1,
        "blk.0.post_ffw_norm.weight": source[r.LAYER + "post_feedforward_layernorm.weight"] + 1,
        "blk.0.attn_q_norm.weight": source[r.LAYER + "self_attn.q_norm.weight"] + 1,
        "blk.0.attn_q.weight": source[r.Q],
    }
    assert_same_tensors(tensors, expected)


def test_safetensors_from_ace_step_has_the_rotation_undone():
    expected = {
        f"{name}.weight": unrotate(r.codes(name, (4, 64)) / 256, 16) for name in r.DIT_LAYERS
    }
    expected["silence_latent"] = r.SILENCE[0].T
    assert_same_tensors(decode(r.FOLDER / "0.1.0-acestep-dit.gguf")[0], expected, 1e-6)


def test_the_stored_files_have_the_forms_that_they_stand_for():
    def stored(name):
        return Gguf(r.FOLDER / f"0.1.0-{name}.gguf")

    # With 4 rows in a head, interleaving puts them in the order 0, 2, 1, 3.
    interleaved = r.floats(r.LLAMA)[r.Q].reshape(32, 4, 4)[:, [0, 2, 1, 3]].reshape(128, 4)
    assert np.array_equal(stored("llama").tensors[r.Q].values, interleaved)
    moved = stored("flux-sdcpp").tensors["text_encoders.llm." + r.Q]
    assert np.array_equal(moved.values, interleaved)
    assert stored("t5-component").metadata["togguf.component"] == "text-encoder:t5xxl"
    assert stored("sd1-comfyui").tensors[r.UNET_CONV].stored_shape == (9, 256)
    assert stored("wan").tensors[r.WAN_KERNEL].stored_shape == (12, 1, 2, 2)
    rotation_map = stored("acestep-dit").metadata["acestep.convrot_map"]
    assert rotation_map == ";".join(f"{layer}.weight:16" for layer in r.DIT_LAYERS)
