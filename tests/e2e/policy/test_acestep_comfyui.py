"""ACE-Step 1.5 under --runtime comfyui, and how `verify` tells such files from the engines'."""

import gguf
import numpy as np
import pytest
from acestep_models import DIT, QWEN3, dit_folder, qwen3_folder, under
from containers import save_gguf
from layers import unrotate
from planning import DENOISER, convert, int8, plan, refusal, saved, tensors
from support import relative_rmse, report, togguf

COMFYUI = ("--runtime", "comfyui")
Q = "decoder.layers.0.self_attn.q_proj.weight"


def test_it_needs_no_donor_and_undoes_the_rotation(tmp_path):
    model = tensors(DIT) | int8(Q, 256, 256, convrot=True, convrot_groupsize=64)
    assert "--runtime comfyui" in refusal(tmp_path, model)["message"]
    planned, file = convert(tmp_path, model, *COMFYUI, "--verify", "--strict")
    assert set(file.tensors) == set(DIT) and planned.codes == ["output-grows"]
    assert file.metadata["general.architecture"] == "flux"
    assert not [key for key in file.metadata if key.startswith("acestep")]
    expected = unrotate(model[Q] * model[Q + "_scale"], 64)
    assert relative_rmse(file.tensors[Q].values, expected) < 0.005
    assert {planned.types[name] for name, shape in DIT.items() if len(shape) != 2} <= {"F16", "F32"}
    togguf("verify", tmp_path / "out.gguf", "--strict", "--source", tmp_path / "model.safetensors")
    refusal(tmp_path, model, *COMFYUI, "--rotation", "keep", status=2)


@pytest.mark.parametrize("options", [[], ["--arch", "acestep-dit"]])
def test_files_convert_in_both_directions(tmp_path, options):
    engines = tmp_path / "engines.gguf"
    _, first = convert(tmp_path, dit_folder(tmp_path), name=engines.name)
    planned, file = convert(tmp_path, engines, *COMFYUI, *options, "--verify", "--strict")
    assert set(file.tensors) == set(DIT) and planned.dropped == {"silence_latent"}
    _, back = convert(tmp_path, tmp_path / "out.gguf", "--donor", engines, name="back.gguf")
    assert back.metadata["general.architecture"] == "acestep-dit"
    assert list(back.tensors) == list(first.tensors)


@pytest.mark.parametrize("folder", ["acestep-5Hz-lm-1.7B", "Qwen3-Embedding-0.6B"])
@pytest.mark.parametrize("prefix", ["", "model."])
def test_its_language_models_become_qwen3_text_encoders(tmp_path, folder, prefix):
    source = qwen3_folder(tmp_path, folder, prefix=prefix)
    convert(tmp_path, source, "-t", "q8_0", name="engines.gguf")
    for model in source, tmp_path / "engines.gguf":
        planned, file = convert(tmp_path, model, *COMFYUI, "-t", "q8_0", "--verify", "--strict")
        assert file.metadata["general.architecture"] == "qwen3"
        assert set(file.tensors) == set(under("model", QWEN3))
        if "lm" in folder:
            assert planned.types["model.embed_tokens.weight"] == "F16"


def test_each_part_of_an_all_in_one_checkpoint(tmp_path):
    lm = QWEN3 | {"embed_tokens.weight": (217204, 1)}
    source = saved(
        tmp_path,
        tensors(DIT, prefix=DENOISER)
        | tensors(QWEN3, prefix="text_encoders.qwen3_06b.transformer.model.")
        | tensors(lm, prefix="text_encoders.qwen3_2b.transformer.model."),
    )
    assert set(plan(tmp_path, source, *COMFYUI).types) >= set(under(DENOISER[:-1], DIT))
    for component, family, names in [
        ("denoiser", "ace-step-1.5", DIT),
        ("text-encoder:qwen3_06b", "qwen3", under("model", QWEN3)),
        ("text-encoder:qwen3_2b", "ace-step-1.5-lm", under("model", QWEN3)),
    ]:
        planned = plan(tmp_path, source, *COMFYUI, "--component", component)
        assert (planned.document["family"], set(planned.types)) == (family, set(names))


def test_another_converters_file_is_judged_by_comfyuis_rules(tmp_path):
    sound = tensors(DIT, np.float16)
    save_gguf(tmp_path / "sound.gguf", sound)
    togguf("verify", tmp_path / "sound.gguf", "--strict")
    as_bf16 = np.zeros((1, 1, 512), np.uint8), gguf.GGMLQuantizationType.BF16
    save_gguf(tmp_path / "bad.gguf", sound | {"null_condition_emb": as_bf16})
    (notice,) = report("verify", tmp_path / "bad.gguf", status=3)["notices"]
    assert "null_condition_emb" in notice["message"] and "ComfyUI-GGUF" in notice["message"]


def test_an_engines_file_that_records_the_runtime_comfyui(tmp_path):
    """Release 0.1.0 wrote such files under --runtime comfyui."""
    for source in dit_folder(tmp_path), qwen3_folder(tmp_path, "Qwen3-Embedding-0.6B"):
        convert(tmp_path, source, "--set", "togguf.runtime=str:comfyui")
        togguf("verify", tmp_path / "out.gguf", "--strict", "--source", source)
        document = report("verify", tmp_path / "out.gguf", *COMFYUI, "--source", source, status=3)
        assert [notice["code"] for notice in document["notices"]] == ["unloadable"]


def test_a_runtime_that_lacks_the_model_is_refused(tmp_path):
    message = refusal(tmp_path, dit_folder(tmp_path), "--runtime", "sdcpp")["message"]
    assert "its own engine" in message and "--allow unloadable" in message
