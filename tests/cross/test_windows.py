"""Behaviour that is specific to Windows: paths, wildcards, locks and Ctrl-C. Runs under Wine."""

import json
import signal
import subprocess
import time
from contextlib import contextmanager

import make_checkpoint
import pytest
from foreign import NATIVE, check_same_bytes
from pages import run
from support import PROGRAM, Gguf, listing, report, togguf


def write_model(path, **size):
    path.parent.mkdir(parents=True, exist_ok=True)
    specs = make_checkpoint.sample(**(size or {"width": 64, "blocks": 1}))
    return make_checkpoint.write_checkpoint(path, specs, sparse=bool(size))


@pytest.fixture(autouse=True)
def in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@contextmanager
def conversion_under_way(folder):
    """A conversion to out.gguf that would take minutes."""
    write_model(folder / "big.safetensors", width=4096, blocks=40)
    command = ["convert", "big.safetensors", "out.gguf", "-t", "q2_k", "--effort", "best", "-j1"]
    with subprocess.Popen([*PROGRAM, *command], stdin=subprocess.DEVNULL) as process:
        try:
            while not (folder / "out.gguf.togguf-part").exists():
                assert process.poll() is None
                time.sleep(0.01)
            yield process
        finally:
            process.kill()


def test_names_outside_any_code_page(tmp_path):
    source = "Модели 模型/флюкс 🎨.safetensors"
    write_model(tmp_path / source)
    (output,) = check_same_bytes(tmp_path, source, "-t", "q8_0")
    assert output.name == "флюкс 🎨-Q8_0.gguf"


def test_printed_bytes_are_those_of_linux(tmp_path):
    write_model(tmp_path / "模型.safetensors")
    for options in (["--json"], ["-v"]):
        arguments = ["convert", "模型.safetensors", "-t", "q4_k_m", "--dry-run", *options]
        printed = subprocess.check_output([*PROGRAM, *arguments])
        assert printed == run(NATIVE, *arguments).encode()


def test_paths_past_260_characters(tmp_path):
    folder = "\\".join(["Ж" * 100] * 4)
    model = write_model(tmp_path / folder.replace("\\", "/") / "model.safetensors")
    togguf("batch", folder, "-o", f"{folder}\\new", "-t", "q8_0", "--verify")
    assert listing(model.parent / "new") == ["model-Q8_0.gguf"]


def test_drive_letters_and_backslashes(tmp_path):
    write_model(tmp_path / "model.safetensors")
    folder = "Z:" + str(tmp_path).replace("/", "\\")
    togguf("convert", f"{folder}\\model.safetensors", "-t", "q8_0")
    togguf("convert", f"\\\\?\\{folder}\\model.safetensors", "-t", "f16", "-o", f"{folder}\\")
    assert listing(tmp_path) == ["model-F16.gguf", "model-Q8_0.gguf", "model.safetensors"]


@pytest.mark.parametrize(
    "pattern, stems",
    [
        ("a\\*.safetensors", ["one", "Ёж"]),
        ("*/*.SafeTensors", ["one", "{two}", "Ёж"]),
        ("?\\ё?.*", ["Ёж"]),
        ("b\\{two}*", ["{two}"]),
    ],
)
def test_wildcards_in_file_arguments(tmp_path, pattern, stems):
    for name in ("a/one", "a/Ёж", "a/._one", "b/{two}"):
        write_model(tmp_path / f"{name}.safetensors")
    togguf("batch", pattern, "-o", "out", "-t", "q8_0")
    assert listing(tmp_path / "out") == [f"{stem}-Q8_0.gguf" for stem in stems]


def test_wildcards_do_not_match_short_names(tmp_path):
    write_model(tmp_path / "model.safetensors")
    assert "*.saf" in togguf("convert", "*.saf", status=1).stderr


def test_wildcards_in_option_values_are_not_expanded(tmp_path):
    write_model(tmp_path / "model.safetensors")
    (tmp_path / "attn=q8_0").touch()
    togguf("convert", "mod*", "out.gguf", "-t", "f16", "--tensor-type", "*attn*=q8_0")
    types = {t.type for name, t in Gguf("out.gguf").tensors.items() if "qkv.weight" in name}
    assert types == {"Q8_0"}


def test_an_output_is_replaced_only_by_force(tmp_path):
    write_model(tmp_path / "model.safetensors")
    (tmp_path / "out.gguf").write_text("old")
    assert report("convert", "model.safetensors", "OUT.gguf", status=1)["error"]["code"] == "exists"
    assert (tmp_path / "out.gguf").read_text() == "old"
    togguf("convert", "model.safetensors", "out.gguf", "--force")
    assert Gguf("out.gguf").tensors
    assert listing(tmp_path) == ["model.safetensors", "out.gguf"]


def test_the_input_is_recognised_under_another_path(tmp_path):
    original = write_model(tmp_path / "model.safetensors").read_bytes()
    result = togguf("convert", "model.safetensors", "-fo", ".\\MODEL.safetensors", status=None)
    assert result.returncode != 0 and "input" in result.stderr
    assert (tmp_path / "model.safetensors").read_bytes() == original


def test_a_batch_skips_what_is_up_to_date_and_redoes_the_stale(tmp_path):
    write_model(tmp_path / "model.safetensors")

    def status(*options):
        (job,) = report("batch", "model.safetensors", "-o", "out", "-t", "q8_0", *options)["jobs"]
        return job["status"]

    assert [status(), status(), status("--name", "new")] == ["converted", "skipped", "converted"]


def test_ctrl_c_leaves_nothing(tmp_path):
    with conversion_under_way(tmp_path) as process:
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 0xC000013A & 0xFF  # STATUS_CONTROL_C_EXIT, as Wine passes it on
    assert listing(tmp_path) == ["big.safetensors"]


def test_a_partial_file_is_locked_until_its_run_dies(tmp_path):
    write_model(tmp_path / "model.safetensors")
    with conversion_under_way(tmp_path):
        assert "another run" in togguf("convert", "model.safetensors", "out.gguf", status=1).stderr
    assert listing(tmp_path) == ["big.safetensors", "model.safetensors", "out.gguf.togguf-part"]
    togguf("convert", "model.safetensors", "out.gguf")
    assert listing(tmp_path) == ["big.safetensors", "model.safetensors", "out.gguf"]


def test_errors_give_the_cause_in_words():
    message = togguf("convert", "нет.safetensors", status=1).stderr
    assert "нет.safetensors: can't open it: File not found; check the path" in message


def test_a_file_that_cannot_be_replaced_is_found_before_any_work(tmp_path):
    # Converting this would take minutes.
    write_model(tmp_path / "slow.safetensors", width=4096, blocks=40)
    command = ["convert", "slow.safetensors", "-f", "--effort", "best", "-j1"]
    (tmp_path / "old.gguf").write_text("old")
    (tmp_path / "old.gguf").chmod(0o444)
    done = togguf(*command, "-t", "q2_k", "-o", "old.gguf", status=1, timeout=30)
    assert "read-only" in done.stderr
    with conversion_under_way(tmp_path):
        done = togguf(*command, "-o", "big.safetensors", status=1, timeout=30)
    assert "close the program" in done.stderr and "finished" not in done.stderr


def test_two_spellings_of_one_output_clash(tmp_path):
    for folder in "ab":
        write_model(tmp_path / folder / "m.safetensors")
    absolute = "Z:" + str(tmp_path / "a/../OUT.").replace("/", "\\")
    jobs = [
        {"input": f"{i}/m.safetensors", "output": o} for i, o in [("a", "out"), ("b", absolute)]
    ]
    (tmp_path / "jobs.json").write_text(json.dumps({"version": 1, "jobs": jobs}))
    done = report("batch", "--jobs", "jobs.json", status=1)
    assert [job["error"]["code"] for job in done["jobs"]] == ["exists"] * 2
