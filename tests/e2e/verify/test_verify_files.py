"""`verify` of several files, its tables, the error figures of a conversion, and --progress."""

import html
import re
import shutil

import numpy as np
import pytest
from support import Gguf, relative_rmse, report, save_safetensors, togguf, weights

TENSORS = {
    "blocks.0.a.weight": weights(0, 256, 512),
    "blocks.0.b.weight": weights(1, 128, 256, scale=3),
    "blocks.0.norm.weight": weights(2, 256),
}
FILES = ["m-Q8_0.gguf", "m-Q4_0.gguf"]
SOURCE = ["--source", "m.safetensors"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("files")
    save_safetensors(folder / "m.safetensors", TENSORS)
    togguf("convert", "m.safetensors", "-t", "q8_0,q4_0", cwd=folder)
    (folder / "cut.gguf").write_bytes((folder / FILES[0]).read_bytes()[:-100])
    return folder


def measure(path):
    """Bits per weight, and the mean and worst error, from gguf-py's values."""
    tensors = Gguf(path).tensors
    counts = [values.size for values in TENSORS.values()]
    errors = [relative_rmse(tensors[name].values, values) for name, values in TENSORS.items()]
    bits = 8 * sum(len(tensor.bytes) for tensor in tensors.values()) / sum(counts)
    return bits, np.average(errors, weights=counts), max(errors)


def errors_of(document):
    return document["relative_rmse"], document["worst_relative_rmse"]


def test_each_file_has_the_document_that_it_has_alone_and_its_figures(folder):
    files = report("verify", *FILES, *SOURCE, cwd=folder)["files"]
    for name, file in zip(FILES, files, strict=True):
        assert report("verify", name, *SOURCE, cwd=folder).items() < file.items()
        figures = file["bits_per_weight"], *errors_of(file)
        assert figures == pytest.approx(measure(folder / name), rel=1e-4)
        assert file["bytes"] == (folder / name).stat().st_size


def test_a_verified_conversion_gives_the_errors_also_when_it_is_skipped(folder, tmp_path):
    options = [folder / "m.safetensors", "-t", "q8_0,q4_0", "-o", tmp_path]
    converted = report("convert", *options, "--verify")
    (skipped,) = report("batch", *options, "--verify")["jobs"]
    assert skipped["status"] == "skipped"
    for output in converted["outputs"] + skipped["outputs"]:
        assert errors_of(output) == pytest.approx(measure(output["path"])[1:], rel=1e-4)
    assert "relative_rmse" not in report("convert", *options, "--verify", "-n")["outputs"][0]


@pytest.mark.parametrize(
    "bad, status", [(["cut.gguf"], 3), (["absent.gguf"], 1), (["absent.gguf", "cut.gguf"], 1)]
)
def test_a_bad_file_does_not_hide_the_others(folder, bad, status):
    files = report("verify", *bad, *FILES, cwd=folder, status=status)["files"]
    expected = [(name, name in FILES) for name in bad + FILES]
    assert [(file["input"], file["ok"]) for file in files] == expected
    result = togguf("verify", *bad, *FILES, cwd=folder, status=status)
    rows = [line.split()[:2] for line in result.stdout.splitlines()[1:]]
    assert rows == [[name, "passed" if ok else "failed"] for name, ok in expected]
    assert all(f"error: {name}" in result.stderr for name in bad)


def cells(table):
    return [[cell.strip() for cell in line.split("|")[1:-1]] for line in table.splitlines()]


def test_markdown_is_the_table_alone(folder):
    top, rule, *rows = cells(togguf("verify", *FILES, *SOURCE, "--markdown", cwd=folder).stdout)
    assert top == ["File", "Check", "Size", "Bits per weight", "Mean error", "Worst error"]
    assert all(re.fullmatch("-+:?", cell) for cell in rule) and len(rule) == len(top)
    for name, row in zip(FILES, rows, strict=True):
        assert row[:2] == [name, "passed"]
        assert [float(cell) for cell in row[3:]] == pytest.approx(measure(folder / name), rel=2e-3)
    alone = cells(togguf("verify", FILES[0], "--markdown", cwd=folder).stdout)
    assert [alone[0], alone[2]] == [top[:4], rows[0][:4]]
    togguf("verify", FILES[0], "--markdown", "--json", cwd=folder, status=2)


def test_names_stay_text_in_markdown(folder, tmp_path):
    names = [
        "a|b\\|`c`",
        "[a](b) ![c]",
        "<img src=x>&lt;",
        "_a_ *b* ~~c~~ $d$ @e #1 :f:",
        "www.a.b",
    ]
    names += ["two\nlines", "é_1"]
    for name in names:
        shutil.copy(folder / FILES[1], tmp_path / name)
    rows = cells(togguf("verify", *names, "--markdown", cwd=tmp_path).stdout)[2:]
    assert [html.unescape(row[0]) for row in rows] == [name.replace("\n", "?") for name in names]
    for row in rows:
        assert len(row) == 4 and re.fullmatch(r"([^\W_]|[ =.?]|&#\d+;)+", row[0])
        assert "www." not in row[0]


def test_progress_prints_one_plain_line_in_a_short_run(folder, tmp_path):
    convert = ["convert", folder / "m.safetensors", "-o", tmp_path, "-f", "--json"]
    assert togguf(*convert).stderr == ""
    result = togguf(*convert, "--progress")
    assert re.fullmatch(r"converting +\d+%[ -~]* of [ -~]*\n", result.stderr)
    assert result.stdout == togguf(*convert).stdout
