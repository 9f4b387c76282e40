"""The library reads and writes numbers with a point in a program whose locale has a comma."""

import json

import pytest
from faults import start_faulty
from pages import need, run
from support import Gguf, save_safetensors, snapshot, weights


@pytest.fixture(scope="module")
def locales(tmp_path_factory):
    folder = tmp_path_factory.mktemp("locales")
    run(need("localedef"), "-i", "de_DE", "-f", "ISO-8859-1", folder / "comma")
    return folder


def test_a_decimal_comma_changes_nothing(tmp_path, monkeypatch, locales):
    # glibc keeps the memory of a locale that it finds through LOCPATH.
    monkeypatch.setenv("LSAN_OPTIONS", "detect_leaks=0")
    source = save_safetensors(
        tmp_path / "m.safetensors", {"blocks.0.w.weight": weights(0, 64, 256)}
    )
    job = {"input": source.name, "max-size": "12.5k", "max-error": 0.25, "set": "x.y=float:1.5"}
    (tmp_path / "jobs.json").write_text(json.dumps({"version": 1, "jobs": [job]}))
    monkeypatch.setenv("LOCPATH", str(locales))

    def in_locale(name, half):
        monkeypatch.setenv("LC_ALL", name)
        printed = []
        for command in (
            ["batch", "--jobs", "jobs.json", "-o", "m.gguf", "--force"],
            ["verify", "m.gguf", "--source", source.name, "--max-error", "0.25"],
        ):
            process = start_faulty("locale:1", *command, "--json", cwd=tmp_path)
            output, errors = process.communicate()
            assert process.returncode == 0 and f"a half is {half}" in errors, errors
            printed.append(json.loads(output))
        return printed, snapshot(tmp_path)

    german = in_locale("comma", "0,5")
    assert Gguf(tmp_path / "m.gguf").metadata["x.y"] == 1.5
    assert 0 < german[0][1]["tensors"][0]["relative_rmse"] < 0.25
    assert german == in_locale("C", "0.5")
