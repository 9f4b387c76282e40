"""The files that tools/release.sh makes, and an installation from a fresh clone."""

import re
import shutil

import installed
import pytest
from pages import example, run
from range_server import RangeServer
from support import BUILD, ROOT, save_sample


def package(pattern):
    (path,) = (BUILD / "packages").glob(pattern)
    return path


def unpack(pattern, folder):
    shutil.unpack_archive(package(pattern), folder / "unpacked")
    (prefix,) = (folder / "unpacked").iterdir()
    for name in ("LICENSE", "licenses/cJSON.txt", "licenses/curl.txt", "licenses/xxHash.txt"):
        assert (prefix / "share/doc/togguf" / name).is_file()
    return prefix


@pytest.fixture(scope="module")
def from_debs(tmp_path_factory):
    root = tmp_path_factory.mktemp("root")
    for pattern in ("togguf_*.deb", "libtogguf-dev_*.deb"):
        run("dpkg-deb", "--extract", package(pattern), root)
    return root / "usr"


@pytest.fixture(scope="module")
def from_clone(tmp_path_factory):
    """Follows docs/install.md, with a prefix of its own, and then deletes the clone."""
    clone, prefix = tmp_path_factory.mktemp("clone"), tmp_path_factory.mktemp("prefix")
    run("git", "clone", ROOT.as_uri(), clone)
    commands = example("install.md", "bash").replace("~/.local", str(prefix))
    run("bash", "-ec", commands, cwd=clone)
    shutil.rmtree(clone)
    return prefix


@pytest.fixture(params=["from_debs", "from_clone"])
def prefix(request):
    return request.getfixturevalue(request.param)


def test_the_program_converts(prefix, tmp_path):
    installed.check_program([prefix / "bin/togguf"], tmp_path)


def test_the_library_links_through_cmake(prefix, tmp_path):
    installed.check_library_through_cmake(prefix, tmp_path)


def test_the_library_links_through_pkg_config(prefix, tmp_path):
    installed.check_library_through_pkg_config(prefix, tmp_path)


def test_the_debs_name_their_dependencies():
    def depends(pattern):
        field = run("dpkg-deb", "--field", package(pattern), "Depends")
        return {entry.split()[0] for entry in field.split(",")}

    assert depends("togguf_*.deb") == {"libc6", "libcjson1", "libcurl4", "zlib1g"}
    assert depends("libtogguf-dev_*.deb") == {
        "libc6-dev",
        "libcjson-dev",
        "libcurl4-openssl-dev",
        "zlib1g-dev",
    }


def test_the_deb_puts_help_where_debian_looks(from_debs):
    for name in (
        "man/man1/togguf.1.gz",
        "bash-completion/completions/togguf",
        "zsh/vendor-completions/_togguf",
        "fish/vendor_completions.d/togguf.fish",
        "doc/togguf/copyright",
    ):
        assert (from_debs / "share" / name).is_file()


@pytest.mark.parametrize("machine, emulator", [("x86_64", []), ("aarch64", ["qemu-aarch64"])])
def test_a_tarball_needs_no_shared_library(tmp_path, machine, emulator):
    prefix = unpack(f"*-linux-{machine}.tar.gz", tmp_path)
    assert "statically linked" in run("file", prefix / "bin/togguf")
    assert (prefix / "share/man/man1/togguf.1").is_file()
    installed.check_program([*emulator, prefix / "bin/togguf"], tmp_path)
    assert (prefix / "share/doc/togguf/licenses/OpenSSL.txt").is_file()
    with RangeServer(tmp_path) as server:
        address = f"{server.url}/{save_sample(tmp_path / 'served.safetensors').name}"
        assert "flux" in run(*emulator, prefix / "bin/togguf", "inspect", address)


def test_the_exe_needs_only_windows_itself(tmp_path):
    program = unpack("*-windows-x86_64.zip", tmp_path) / "bin/togguf.exe"
    imports = re.findall(r"DLL Name: (\S+)", run("x86_64-w64-mingw32-objdump", "-p", program))
    expected = {"advapi32", "bcrypt", "crypt32", "kernel32", "msvcrt", "shell32", "ws2_32"}
    assert {name.lower().removesuffix(".dll") for name in imports} == expected
