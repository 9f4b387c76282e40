"""With a failure at each allocation in turn, each kind of conversion fails cleanly."""

import json

import pytest
from acestep_models import QWEN3, dit, model_folder, write_config_and_latent
from faults import fail_each_call
from layout_models import GEMMA, Q_NORM, SD3_LAYERS, sentencepiece, sources_of
from planning import all_in_one, saved, tensors


def acestep_dit(folder):
    write_config_and_latent(folder)
    return [saved(folder, dit()), "--allow", "missing-metadata,incomplete-model,config-mismatch"]


def acestep_lm(folder):
    return [model_folder(folder, "acestep-5Hz-lm-4B", tensors(QWEN3))]


def gemma(folder):
    vocabulary = {"spiece_model": sentencepiece([("a", 0.0, 1)])}
    return [saved(folder, tensors(GEMMA | Q_NORM) | vocabulary)]


def diffusers(folder):
    return [saved(folder, sources_of(SD3_LAYERS))]


def budget_and_policy(folder):
    policy = {"version": 1, "rules": {"match": "idle", "type": "f16"}, "families": {"name": "a"}}
    (folder / "policy.json").write_text(json.dumps(policy))
    return [saved(folder, all_in_one()), "--max-size", "350k", "--policy", folder / "policy.json"]


@pytest.mark.parametrize("make", [acestep_dit, acestep_lm, gemma, diffusers, budget_and_policy])
def test_an_allocation_that_fails(tmp_path, make):
    fail_each_call("allocation", tmp_path, *make(tmp_path), most_runs=40)
