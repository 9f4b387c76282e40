"""A batch replaces only its own output of the same input."""

import os
import shutil
from pathlib import Path

import adapters
import numpy as np
import pytest
from planning import FLUX, PROJ, tensors
from support import Gguf, listing, notice_codes, report, save_safetensors, togguf, weights

OUTPUT = Path("out/m-BF16.gguf")


@pytest.fixture(autouse=True)
def in_a_folder_of_its_own(tmp_path, monkeypatch):
    (tmp_path / "project").mkdir()
    monkeypatch.chdir(tmp_path / "project")


def save(path, seed=0):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    return save_safetensors(path, tensors(FLUX) | {PROJ: weights(seed, *FLUX[PROJ])})


def save_adapter(path="style.safetensors"):
    layer, _ = adapters.lora(np.random.default_rng(0), FLUX[PROJ])
    return adapters.save_adapter(path, {PROJ.removesuffix(".weight"): layer})


def status(source, *options):
    return report("batch", source, "-o", "out", *options)["jobs"][0]["status"]


def assert_kept(source, *options, words="--force"):
    before = OUTPUT.read_bytes()
    (job,) = report("batch", source, "-o", "out", *options, status=1)["jobs"]
    assert words in job["error"]["message"] and OUTPUT.read_bytes() == before


@pytest.mark.parametrize("first", ["batch", "convert"])
def test_another_model_of_the_same_name_stays(first):
    togguf(first, save("a/m.safetensors"), "-o", "out/")
    other = save("b/m.safetensors", 1)
    assert_kept(other)
    assert_kept(other, "--effort", "fast")
    assert status(other, "--force") == "converted"
    assert_kept("a/m.safetensors")


def test_a_merge_and_its_base_do_not_replace_each_other():
    source, adapter = save("m.safetensors"), save_adapter()
    status(source, "--lora", adapter)
    assert_kept(source)
    assert_kept(source, "--lora", save_adapter("other.safetensors"))


def test_a_new_strength_is_converted_even_without_its_key():
    options = [save("m.safetensors"), "--unset", "togguf.adapters", "--lora"]
    found = [status(*options, f"{save_adapter()}:{strength}") for strength in (1, 1, 0.5)]
    assert found == ["converted", "skipped", "converted"]


def test_a_changed_input_is_followed_after_the_project_moves(tmp_path):
    status(save("in/m.safetensors"))
    shutil.copytree(tmp_path / "project", tmp_path / "elsewhere/copy")
    os.chdir(tmp_path / "elsewhere/copy")
    assert status(save("in/m.safetensors", 1).resolve()) == "converted"


def test_a_newer_snapshot_is_the_same_input():
    for seed, commit in enumerate(["a" * 40, "b" * 40]):
        assert status(save(f"models--o--r/snapshots/{commit}/m.safetensors", seed)) == "converted"
    assert_kept(save(f"models--o--other/snapshots/{commit}/m.safetensors", 2))


@pytest.mark.parametrize("record", [None, b"", b"\xff\x00", b"0" * 500])
def test_without_a_record_only_the_same_bytes_replace_an_output(record):
    source = save("secret-folder/m.safetensors")
    status(source)
    path = OUTPUT.with_name(f".{OUTPUT.name}.togguf")
    assert b"secret" not in path.read_bytes()
    path.unlink()
    if record is not None:
        path.write_bytes(record)
    assert_kept(save(source, 1))
    assert status(save(source), "--effort", "fast") == "converted"
    assert status(save(source, 1)) == "converted"


@pytest.mark.parametrize("first", ["batch", "convert"])
def test_edited_keys_stay_when_the_options_change(first):
    togguf(first, save("m.safetensors"), "-o", "out/")
    licence = ["--set", "general.license=str:mit"]
    togguf("edit", OUTPUT, *licence)
    assert_kept("m.safetensors", "--effort", "fast", words="--allow edited-output")
    assert status("m.safetensors", *licence) == "converted"
    assert Gguf(OUTPUT).metadata["general.license"] == "mit"


def test_outputs_beside_the_inputs_are_no_inputs():
    save("models/m.safetensors")
    options = ["-o", "models", "--lora", save_adapter(), "-t", "int8,q8_0"]
    togguf("batch", "models", *options)
    names = listing("models")
    for inputs in ["models"], Path("models").glob("*.safetensors"):
        document = report("batch", *inputs, *options)
        assert [job["status"] for job in document["jobs"]] == ["skipped"]
        assert set(notice_codes(document)) == {"passed-over"} and listing("models") == names
    assert len(report("batch", "models", "-o", "elsewhere", "-n")["jobs"]) == 2
    assert "GGUF files" in togguf("batch", "models", *options).stderr
