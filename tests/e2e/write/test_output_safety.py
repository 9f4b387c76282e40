"""An output appears whole or not at all, and nothing else on disk is ever harmed."""

import json
import os
import resource
import shutil
import signal
import subprocess

import numpy as np
import pytest
from containers import save_old_imatrix
from faults import run_faulty, start_faulty
from support import PROGRAM, Gguf, report, save_sample, snapshot, togguf


@pytest.fixture
def source(tmp_path):
    return save_sample(tmp_path / "model.safetensors", "int8")


def refused(folder, *arguments, status=1, **options):
    """Returns the error of a run that must change nothing."""
    before = snapshot(folder)
    error = report(*arguments, status=status, **options)["error"]
    assert snapshot(folder) == before
    return error


def test_an_existing_output_needs_force(tmp_path, source):
    output = tmp_path / "out.gguf"
    output.write_bytes(b"older")
    error = refused(tmp_path, "convert", source, output)
    assert error["code"] == "exists" and str(output) in error["message"]
    assert "--force" in error["message"]
    togguf("convert", source, output, "-f")
    assert Gguf(output).tensors


def test_one_existing_output_stops_all_types(tmp_path, source):
    (tmp_path / "model-Q4_0.gguf").write_bytes(b"older")
    assert refused(tmp_path, "convert", source, "-t", "q8_0,q4_0")["code"] == "exists"


@pytest.mark.parametrize("alias", ["itself", "hard link", "symbolic link"])
def test_force_never_replaces_the_input(tmp_path, source, alias):
    output = source if alias == "itself" else tmp_path / "alias.gguf"
    if alias != "itself":
        (os.link if alias == "hard link" else os.symlink)(source, output)
    assert (
        "destroy the input" in refused(tmp_path, "convert", source, "-o", output, "-f")["message"]
    )


@pytest.mark.parametrize("option", ["--donor", "--like"])
def test_force_never_replaces_a_file_that_an_option_names(tmp_path, source, option):
    other = tmp_path / "other.gguf"
    togguf("convert", source, other)
    error = refused(tmp_path, "convert", source, option, other, "-o", other, "-f")
    assert "destroy the input" in error["message"]


def test_force_never_replaces_a_pipe(tmp_path, source):
    os.mkfifo(tmp_path / "pipe")
    error = refused(tmp_path, "convert", source, "-o", tmp_path / "pipe", "-f")
    assert error["code"] == "exists" and (tmp_path / "pipe").is_fifo()


@pytest.mark.parametrize("command", ["convert", "batch"])
@pytest.mark.parametrize("target", ["/dev/stdout", "older", "nothing"])
def test_force_never_replaces_a_link(tmp_path, source, command, target):
    (tmp_path / "older").write_bytes(b"older")
    link = tmp_path / "out.gguf"
    link.symlink_to(target)
    # Standard output is a regular file here, so /dev/stdout leads to one.
    with (tmp_path / "printed").open("wb") as printed:
        done = subprocess.run([*PROGRAM, command, source, "-fo", link], stdout=printed)
    assert done.returncode == 1 and os.readlink(link) == target
    assert (tmp_path / "older").read_bytes() == b"older"


@pytest.mark.parametrize("command", ["convert", "batch"])
def test_a_dash_is_not_taken_for_a_name(tmp_path, source, command):
    done = togguf(command, source, "-o", "-", status=None, cwd=tmp_path)
    assert done.returncode != 0 and "standard output" in done.stderr
    assert list(tmp_path.iterdir()) == [source]


def test_force_never_replaces_an_index_that_was_only_consulted(tmp_path, source):
    index = tmp_path / "other.safetensors.index.json"
    index.write_text('{"weight_map": {"w": "other.safetensors"}}')
    assert "destroy the input" in refused(tmp_path, "convert", source, "-fo", index)["message"]


@pytest.mark.parametrize(
    "name, output, expected",
    [
        ("a{type}.safetensors", None, "a{type}-Q8_0.gguf"),
        ("{type}/{name}.safetensors", None, "{type}/{name}-Q8_0.gguf"),
        ("a{type}.safetensors", "{type}/{name}.gguf", "Q8_0/a{type}.gguf"),
        ("...safetensors", "{name}/m.gguf", "...safetensors/m.gguf"),
    ],
)
def test_names_of_inputs_are_not_templates(tmp_path, source, name, output, expected):
    work = tmp_path / "work"
    (work / name).parent.mkdir(parents=True)
    options = ["-o", f"out/{output}"] if output else []
    togguf("convert", source.rename(work / name), "-t", "q8_0", *options, cwd=work)
    assert snapshot(work).keys() == {name, f"out/{expected}" if output else expected}


def test_the_folder_of_a_job_file_is_not_a_template(tmp_path, source):
    folder = tmp_path / "{name}-{type}"
    folder.mkdir()
    jobs = {"version": 1, "defaults": {"output": "{type}"}, "jobs": [str(source)]}
    (folder / "jobs.json").write_text(json.dumps(jobs))
    togguf("batch", "--jobs", folder / "jobs.json", "-t", "q8_0")
    assert snapshot(folder).keys() == {"jobs.json", "Q8_0/model-Q8_0.gguf"}


def test_the_limit_of_fat32_is_found_before_any_work(tmp_path, source):
    import make_checkpoint

    spec = make_checkpoint.Spec("blocks.0.w.weight", "BF16", (65536, 16384))
    large = make_checkpoint.write_checkpoint(tmp_path / "large.safetensors", [spec], sparse=True)
    status, errors, counts = run_faulty("fat:1", "convert", large, "-t", "f32")
    assert (status, counts["write"]) == (1, 0) and "FAT32" in errors
    assert run_faulty("fat:1", "convert", source)[0] == 0
    large.unlink()


def test_verification_does_not_open_the_locked_file_again(source):
    status, errors, _ = run_faulty("smb:1", "convert", source, "--verify")
    assert status == 0, errors


def test_a_mistyped_folder_is_not_made(tmp_path, source):
    error = refused(tmp_path, "convert", source, tmp_path / "nowhere" / "out.gguf")
    assert error["code"] == "io" and not (tmp_path / "nowhere").exists()


def test_a_file_size_limit_is_an_io_failure(tmp_path, source):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

    (tmp_path / "out.gguf").write_bytes(b"older")
    error = refused(tmp_path, "convert", source, tmp_path / "out.gguf", "-f", preexec_fn=limit)
    assert error["code"] == "io" and "ulimit -f" in error["message"]


def test_too_little_space_is_found_before_any_work(tmp_path):
    import make_checkpoint

    volume = os.statvfs(tmp_path)
    rows = volume.f_bavail * volume.f_frsize // 65536 + 1
    huge = [make_checkpoint.Spec(f"blocks.{i}.w.weight", "BF16", (rows, 16384)) for i in range(2)]
    source = make_checkpoint.write_checkpoint(tmp_path / "huge.safetensors", huge, sparse=True)
    error = report("convert", source, "-t", "f32", status=1, timeout=20)["error"]
    assert error["code"] == "io" and "free some space" in error["message"]
    assert list(tmp_path.iterdir()) == [source]
    source.unlink()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_leaves_the_older_output_intact(tmp_path, source, number):
    def restore_default_handler():
        signal.signal(number, signal.SIG_DFL)

    output = tmp_path / "out.gguf"
    output.write_bytes(b"older")
    before = snapshot(tmp_path)
    status, errors, _ = run_faulty(
        f"signal{int(number)}:5",
        "convert",
        source,
        output,
        "-f",
        preexec_fn=restore_default_handler,
    )
    assert status == -number and "interrupted" in errors
    assert snapshot(tmp_path) == before


def test_the_partial_file_of_a_killed_run_is_removed(tmp_path, source):
    output = tmp_path / "out.gguf"
    status, _, _ = run_faulty(f"signal{int(signal.SIGKILL)}:5", "convert", source, output)
    assert status == -signal.SIGKILL
    assert set(snapshot(tmp_path)) == {source.name, "out.gguf.togguf-part"}
    togguf("convert", source, output)
    assert set(snapshot(tmp_path)) == {source.name, "out.gguf"}


@pytest.fixture
def paused_run(tmp_path, source):
    """A conversion to out.gguf that has stopped in the middle, and a way to finish it."""
    fault = f"signal{int(signal.SIGSTOP)}:5"
    process = start_faulty(fault, "convert", source, tmp_path / "out.gguf", "-j1")
    os.waitid(os.P_PID, process.pid, os.WSTOPPED)

    def finish():
        process.send_signal(signal.SIGCONT)
        _, errors = process.communicate()
        return process.returncode, errors

    yield finish
    process.kill()


def test_a_second_run_does_not_disturb_the_first(tmp_path, source, paused_run):
    error = refused(tmp_path, "convert", source, tmp_path / "out.gguf", "-t", "f32", "-f")
    assert error["code"] == "exists" and "another run" in error["message"]
    assert paused_run()[0] == 0
    togguf("verify", tmp_path / "out.gguf", "--source", source)


def test_a_file_that_appears_meanwhile_is_not_replaced(tmp_path, source, paused_run):
    (tmp_path / "out.gguf").write_bytes(b"newcomer")
    status, errors = paused_run()
    assert status == 1 and "out.gguf.togguf-finished" in errors
    assert snapshot(tmp_path).keys() == {source.name, "out.gguf", "out.gguf.togguf-finished"}
    assert (tmp_path / "out.gguf").read_bytes() == b"newcomer"
    togguf("verify", tmp_path / "out.gguf.togguf-finished", "--source", source)


def test_an_input_that_shrinks_meanwhile_is_an_error(tmp_path, source, paused_run):
    os.truncate(source, 100_000)
    status, errors = paused_run()
    assert status == 1 and "ends before" in errors
    assert snapshot(tmp_path).keys() == {source.name}


@pytest.mark.parametrize("name", ["model.safetensors", "imatrix.dat", "policy.json"])
@pytest.mark.parametrize("change", ["edited", "replaced", "removed"])
def test_an_input_that_changes_meanwhile_is_an_error(tmp_path, source, name, change):
    (tmp_path / "policy.json").write_text('{"version": 1} ')
    save_old_imatrix(tmp_path / "imatrix.dat", {"w": np.ones(32)})
    options = ["--policy", "policy.json", "--imatrix", "imatrix.dat", "-j1"]
    fault = f"signal{int(signal.SIGSTOP)}:5"
    process = start_faulty(fault, "convert", source.name, "out.gguf", *options, cwd=tmp_path)
    os.waitid(os.P_PID, process.pid, os.WSTOPPED)
    path = tmp_path / name
    before = path.stat()
    if change == "edited":
        # File times are coarse, so repeat until the system has noticed.
        while path.stat().st_ctime_ns == before.st_ctime_ns:
            with path.open("r+b") as file:
                file.seek(-1, os.SEEK_END)
                file.write(b"\n")
            os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    elif change == "replaced":
        os.replace(shutil.copy2(path, tmp_path / "copy"), path)
    else:
        path.unlink()
    process.send_signal(signal.SIGCONT)
    _, errors = process.communicate()
    assert process.returncode == 1 and f"{name}: it changed" in errors
    assert not list(tmp_path.glob("out.*"))
