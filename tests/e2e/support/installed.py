"""Checks of an installed togguf, shared by the tests of `cmake --install` and of the packages."""

import json

from pages import example, need, run
from support import Gguf, load_safetensors, relative_rmse, save_sample

WEIGHT = "double_blocks.0.img_attn.qkv.weight"


def check_q8_0(output, source):
    (tensor,) = (t for name, t in Gguf(output).tensors.items() if name.endswith(WEIGHT))
    expected = load_safetensors(source)[f"model.diffusion_model.{WEIGHT}"]
    assert tensor.type == "Q8_0"
    assert relative_rmse(tensor.values, expected) < 0.01


def check_program(command, folder):
    source = save_sample(folder / "model.safetensors")
    run(*command, "convert", source.name, "-t", "q8_0", cwd=folder)
    check_q8_0(folder / "model-Q8_0.gguf", source)


def check_example(program, folder):
    source = save_sample(folder / "model.safetensors")
    document = json.loads(run(program, source, folder / "out.gguf"))
    assert document["outputs"][0]["bytes"] == (folder / "out.gguf").stat().st_size
    check_q8_0(folder / "out.gguf", source)


def check_library_through_cmake(prefix, folder):
    (folder / "example.c").write_text(example("library.md", "c"))
    (folder / "CMakeLists.txt").write_text(example("library.md", "cmake"))
    run("cmake", "-S", folder, "-B", folder / "build", f"-DCMAKE_PREFIX_PATH={prefix}")
    assert f"togguf_DIR:PATH={prefix}/" in (folder / "build" / "CMakeCache.txt").read_text()
    run("cmake", "--build", folder / "build")
    check_example(folder / "build" / "example", folder)


def check_library_through_pkg_config(prefix, folder):
    need("pkg-config")
    (folder / "example.c").write_text(example("library.md", "c"))
    (description,) = prefix.rglob("togguf.pc")
    search = {"PKG_CONFIG_PATH": description.parent}
    run("sh", "-ec", example("library.md", "sh"), cwd=folder, env=search)
    check_example(folder / "example", folder)
