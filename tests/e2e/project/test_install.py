"""`cmake --install` of this build: the program, the library, the man page and the completions."""

import fcntl
import os
import pty
import re
import select
import subprocess
import termios

import installed
import pytest
from pages import need, run
from support import BUILD, togguf


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    """The prefix is moved after installing, to check that no file depends on its path."""
    folder = tmp_path_factory.mktemp("install")
    run("cmake", "--install", BUILD, "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved")


def options_in_help(*command):
    found = re.findall(r"^  (?:-\w,|   ) (--[\w-]+)", togguf(*command, "--help").stdout, re.M)
    assert "--json" in found
    return sorted(found)


def test_the_program_converts(prefix, tmp_path):
    installed.check_program([prefix / "bin/togguf"], tmp_path)


@pytest.mark.no_sanitizers
def test_the_library_links_through_cmake(prefix, tmp_path):
    installed.check_library_through_cmake(prefix, tmp_path)


@pytest.mark.no_sanitizers
def test_the_library_links_through_pkg_config(prefix, tmp_path):
    installed.check_library_through_pkg_config(prefix, tmp_path)


def test_the_man_page_renders_cleanly_with_every_option(prefix):
    page = prefix / "share/man/man1/togguf.1"
    command = [need("groff"), "-man", "-Tascii", "-ww", "-P-cbou", page]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert result.stderr == ""
    options = result.stdout.split("\nOPTIONS\n")[1].split("\nENVIRONMENT\n")[0]
    listed = re.findall(r"^ {5,7}(?:-\w, )?(--[\w-]+)", options, re.M)
    assert sorted(listed) == sorted([*options_in_help(), "--no-runtime-rotation"])


class Shell:
    """An interactive shell on a terminal of its own, in which `togguf` shows its arguments."""

    def __init__(self, name, prefix, folder):
        share = prefix / "share"
        show = "togguf() { printf '<<%s>>\\n' \"$*\"; }"
        arguments, setup = {
            "bash": (["--norc"], f". {share}/bash-completion/completions/togguf; {show}"),
            "zsh": (
                ["-f"],
                f"fpath+={share}/zsh/site-functions; autoload compinit; compinit -Du; {show}",
            ),
            "fish": (
                ["--no-config"],
                f"source {share}/fish/vendor_completions.d/togguf.fish; "
                "function togguf; printf '<<%s>>\\n' \"$argv\"; end",
            ),
        }[name]
        self.terminal, other_end = pty.openpty()
        self.process = subprocess.Popen(
            [need(name), *arguments, "-i"],
            **dict.fromkeys(["stdin", "stdout", "stderr"], other_end),
            cwd=folder,
            env={"PATH": os.environ["PATH"], "HOME": str(prefix), "TERM": "dumb"},
            start_new_session=True,
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
        )
        os.close(other_end)
        assert self.enter(f"{setup}; togguf ready") == "ready"

    def enter(self, keys):
        os.write(self.terminal, keys.encode() + b"\n")
        seen = b""
        while not (shown := re.search(rb"<<([^%]*)>>", seen)):
            assert select.select([self.terminal], [], [], 60)[0], seen
            seen += os.read(self.terminal, 4096)
        return shown[1].decode()

    def close(self):
        self.process.kill()
        self.process.wait()
        os.close(self.terminal)


@pytest.fixture(scope="module", params=["bash", "zsh", "fish"])
def shell(request, prefix, tmp_path_factory):
    folder = tmp_path_factory.mktemp("files")
    (folder / "model.safetensors").touch()
    shell = Shell(request.param, prefix, folder)
    yield shell
    shell.close()


@pytest.mark.parametrize(
    "typed, completed",
    [
        ("conv", "convert"),
        ("--vers", "--version"),
        ("convert mod", "convert model.safetensors"),
        ("convert -n mod", "convert -n model.safetensors"),
        ("convert --dry-r", "convert --dry-run"),
        ("verify --dry-r", "verify --dry-r"),
        ("convert -t iq4_x", "convert -t iq4_xs"),
        ("batch --type q8_0,iq4_n", "batch --type q8_0,iq4_nl"),
        ("batch --type=q8_0,q6", "batch --type=q8_0,q6_k"),
        ("convert --rotation u", "convert --rotation undo"),
        ("convert --donor mod", "convert --donor model.safetensors"),
        ("convert --name mod", "convert --name mod"),
    ],
)
def test_tab_completes(shell, typed, completed):
    assert shell.enter(f"togguf {typed}\t") == completed
