"""An output appears whole or not at all, and nothing else on disk is ever harmed."""

import os
import resource
import signal

import pytest
from faults import run_faulty, start_faulty
from support import Gguf, report, save_sample, snapshot, togguf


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
    assert paused_run()[0] == 1
    assert snapshot(tmp_path).keys() == {source.name, "out.gguf"}
    assert (tmp_path / "out.gguf").read_bytes() == b"newcomer"


def test_an_input_that_shrinks_meanwhile_is_an_error(tmp_path, source, paused_run):
    os.truncate(source, 100_000)
    status, errors = paused_run()
    assert status == 1 and "ends before" in errors
    assert snapshot(tmp_path).keys() == {source.name}
