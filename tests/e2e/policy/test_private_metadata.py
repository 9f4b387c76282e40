"""What a conversion leaves out of the metadata. All the values here are made up."""

import json

import pytest
from planning import FLUX, tensors
from support import Gguf, notice_codes, report, save_safetensors, togguf

MARK = "zebra42"
PRIVATE = {
    "workflow": json.dumps({"nodes": [MARK]}),
    "prompt": json.dumps({"3": {"inputs": {"text": MARK}}}),
    "extra": json.dumps({"1": {"class_type": "KSampler", "seed": MARK}}),
    "parameters": f"{MARK}\nNegative prompt: blur\nSteps: 20, Seed: 1",
    "ss_tag_frequency": json.dumps({"10_me": {MARK: 3}}),
    "ss_dataset_dirs": json.dumps({MARK: {"n_repeats": 1}}),
    "ss_sample_prompts": MARK,
    "training": json.dumps({"datasets": [{"default_caption": MARK}]}),
    "unix": f"merged from /home/{MARK}/a.safetensors",
    "windows": json.dumps({"base": f"D:\\{MARK}\\a.safetensors"}),
    "share": f"\\\\nas\\{MARK}\\a.ckpt",
    "tilde": f"~/{MARK}/a.ckpt",
    "wandb_api_key": MARK,
    "note": f"use hf_{MARK}{'a' * 27}",
    "source": f"https://example.com/a.safetensors?X-Amz-Signature={MARK}",
    "mirror": f"https://me:{MARK}@example.com/a",
}
PUBLIC = {
    "modelspec.license": "https://example.com/licences/open-rail",
    "modelspec.trigger_phrase": "ohwx",
    "modelspec.description": "Works with and/or without a refiner, at 3/4 strength",
    "instance_prompt": "a photo of ohwx",
    "ss_caption_dropout_rate": "0.1",
    "ss_max_token_length": "225",
    "unknown": "x",
    "config": json.dumps({"caption_channels": 4096, "prompt_type": "t5"}),
}


@pytest.mark.parametrize("output", ["out.gguf", "out.safetensors"])
@pytest.mark.parametrize("key", PRIVATE)
def test_a_private_key_is_left_out_and_named(tmp_path, key, output):
    source = save_safetensors(tmp_path / "m", tensors(FLUX), PUBLIC | {key: PRIVATE[key]})
    result = togguf("batch", source, "-o", tmp_path / output)
    assert MARK.encode() not in (tmp_path / output).read_bytes()
    assert f"'{key}'" in result.stderr and MARK not in result.stdout + result.stderr


def test_other_keys_stay(tmp_path):
    source = save_safetensors(tmp_path / "m", tensors(FLUX), PUBLIC)
    assert notice_codes(report("convert", source, "-o", tmp_path / "out.gguf")) == []
    assert Gguf(tmp_path / "out.gguf").metadata.items() > PUBLIC.items()


def test_keep_key_keeps_only_what_matches(tmp_path):
    source = save_safetensors(tmp_path / "m", tensors(FLUX), PRIVATE)
    togguf("convert", source, "-o", tmp_path / "a.gguf", "--keep-key=workflow", "--keep-key=ss_d*")
    kept = Gguf(tmp_path / "a.gguf").metadata.keys() & PRIVATE.keys()
    assert kept == {"workflow", "ss_dataset_dirs"}
    for inputs in [tmp_path / "a.gguf"], [source, "--donor", tmp_path / "a.gguf"]:
        togguf("convert", *inputs, "-fo", tmp_path / "b.gguf")
        assert MARK.encode() not in (tmp_path / "b.gguf").read_bytes()


def test_a_config_stays_without_its_paths(tmp_path):
    config = {"_name_or_path": f"/home/{MARK}/base", "layers": 2}
    source = save_safetensors(tmp_path / "m", tensors(FLUX), {"config": json.dumps(config)})
    togguf("convert", source, "-o", tmp_path / "out.gguf")
    written = json.loads(Gguf(tmp_path / "out.gguf").metadata["config"])
    assert written == config | {"_name_or_path": ""}
