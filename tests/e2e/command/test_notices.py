"""The table of notices, --allow, and the agreement of the commands that read them."""

import json
import re

import pytest
from planning import FLUX, T5, UNET, plan, saved, tensors
from support import ROOT, notice_codes, report, save_sample, togguf

TITLES = {"TG_REFUSAL": "Refusals", "TG_WARNING": "Warnings", "TG_NOTE": "Notes"}


def table():
    """The level and the meaning of each code."""
    source = (ROOT / "src/base/notice_table.h").read_text()
    rows = re.findall(r'TG_NOTICE\(\s*\w+,\s*"([\w-]+)",\s*(\w+),\s*((?:"[^"]*"\s*)+)\)', source)
    return {code: (TITLES[level], "".join(text.split('"')[1::2])) for code, level, text in rows}


def incomplete_flux():
    shapes = FLUX | {f"double_blocks.0.extra{i}.bias": (4,) for i in range(6)}
    return tensors({name: shape for name, shape in shapes.items() if "final_layer.lin" not in name})


def test_the_manual_lists_the_table():
    sections = (ROOT / "docs/troubleshooting.md").read_text().split("\n### ")[1:]
    listed = {
        code: (section.split("\n")[0], meaning.replace("`", ""))
        for section in sections
        for code, meaning in re.findall(r"^\| `([\w-]+)` \| (.*) \|$", section, re.MULTILINE)
    }
    assert listed == table() and len(listed) > 90


def test_allow_takes_every_code_and_no_other(tmp_path):
    plan(tmp_path, tensors(FLUX), "--allow", ",".join(table()))
    result = togguf("convert", saved(tmp_path, tensors(FLUX)), "--allow", "zero-tale", status=2)
    assert "zero-tail" in result.stderr


def test_a_refusal_names_its_code_in_every_command(tmp_path):
    source, output = saved(tmp_path, incomplete_flux()), tmp_path / "out/m.gguf"
    document = report("convert", source, "-o", f"{tmp_path}/out/", status=1)
    (job,) = report("batch", source, "-o", output, status=1)["jobs"]
    for refused in document, job:
        assert refused["error"]["code"] == "refused"
        assert "--allow incomplete-model" in refused["error"]["message"]
        assert [notice["level"] for notice in refused["notices"]] == ["error"]
    assert not (tmp_path / "out").exists()

    allow = ["--allow", "widened", "--allow", "incomplete-model", "--strict"]
    (job,) = report("batch", source, "-o", output, "--verify", *allow)["jobs"]
    assert [notice["level"] for notice in job["notices"]] == ["warning"]
    assert "--allow incomplete-model" in togguf("verify", output, status=3).stderr
    togguf("verify", output, *allow)


def test_a_job_adds_to_what_is_allowed(tmp_path):
    saved(tmp_path, incomplete_flux())
    job = {"input": "model.safetensors", "allow": ["widened"]}
    document = {"version": 1, "defaults": {"allow": "incomplete-model"}, "jobs": [job]}
    (tmp_path / "jobs.json").write_text(json.dumps(document))
    togguf("batch", "--jobs", tmp_path / "jobs.json")


@pytest.mark.parametrize("order", [["max-error", "verify"], ["verify", "max-error"]])
def test_max_error_holds_whatever_the_order_of_a_jobs_keys(tmp_path, order):
    saved(tmp_path, tensors(FLUX))
    values = {"max-error": 1e-6, "verify": False}
    job = {"input": "model.safetensors", "type": "q4_0"} | {key: values[key] for key in order}
    (tmp_path / "jobs.json").write_text(json.dumps({"version": 1, "jobs": [job]}))
    togguf("batch", "--jobs", tmp_path / "jobs.json", status=3)


@pytest.mark.parametrize("shapes", [FLUX, T5, UNET, {"blocks.0.a.weight": (64, 256)}])
@pytest.mark.parametrize("mix", ["auto", "q8_0", "q4_k_m"])
def test_convert_and_verify_agree_under_strict(tmp_path, shapes, mix):
    source, output = saved(tmp_path, tensors(shapes)), tmp_path / "out.gguf"
    togguf("convert", source, "-t", mix, "-o", output)
    again = togguf("convert", source, "-ft", mix, "-o", output, "--verify", "--strict", status=None)
    togguf("verify", output, "--source", source, "--strict", status=again.returncode)


def test_batch_prints_a_shared_note_once(tmp_path):
    sources = [save_sample(tmp_path / f"{name}.safetensors") for name in "ab"]
    batch = ["batch", *sources, "-o", tmp_path / "out", "-t", "q4_0"]
    assert togguf(*batch).stderr.count("the text encoder keeps its precision") == 1
    assert "text-encoder-kept" in notice_codes(report(*batch)["jobs"][1])
