"""Notes that explain a size which people would not expect, and name the smaller choice."""

import make_checkpoint
from support import report


def dry_run(tmp_path, storage, *options):
    specs = list(make_checkpoint.stored_as(make_checkpoint.sample(), storage))
    path = make_checkpoint.write_checkpoint(tmp_path / "m.safetensors", specs)
    document = report("convert", path, "--dry-run", *options)
    notes = {notice["code"]: notice["message"] for notice in document["notices"]}
    return document["outputs"][0]["bytes"], notes


def test_a_quantized_source_that_grows_names_a_type(tmp_path):
    assert "-t q8_0" in dry_run(tmp_path, "convrot")[1]["output-grows"]
    assert "output-grows" not in dry_run(tmp_path, "convrot", "-t", "bf16")[1]
    assert "output-grows" not in dry_run(tmp_path, "bf16")[1]


def test_a_small_mix_says_what_its_promotions_cost(tmp_path):
    mixed, notes = dry_run(tmp_path, "bf16", "-t", "q4_k_s", "--name", "m")
    plain, plain_notes = dry_run(tmp_path, "bf16", "-t", "q4_k", "--name", "m")
    assert f"-t q4_k is {(mixed - plain) / 1000:.1f} kB smaller" in notes["promoted"]
    assert "promoted" not in plain_notes


def test_an_all_in_one_names_component_each(tmp_path):
    assert "--component each" in dry_run(tmp_path, "fp8", "-t", "q4_k_m")[1]["text-encoder-kept"]
