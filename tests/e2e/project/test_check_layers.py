"""tools/checks/check_layers.py, on a small source tree with one fault added at a time."""

import subprocess
import sys

import pytest
from support import ROOT

CORRECT_TREE = {
    "CMakeLists.txt": "set(layers base read/container policy/runtime policy/arrange/llamacpp\n"
    "policy/arrange/acestep policy/arrange plan cli)",
    "base/text.h": "#include <stddef.h>",
    "read/container/pytorch/pytorch.c": 'const char *name = "pytorch";',
    "policy/runtime/runtime.h": '#include "base/text.h"\nextern const tg_runtime tg_runtime_sdcpp;',
    "policy/runtime/records.h": "",
    "policy/runtime/new.c": '#include "records.h"\nconst tg_runtime tg_runtime_new = {"sdcpp"};',
    "policy/arrange/llamacpp/rope.h": "TG_LANGUAGE_MODEL",
    "policy/arrange/acestep/needs.c": "engine->acestep.config",
    "policy/arrange/arrange.c": '#include "policy/arrange/llamacpp/rope.h"',
    "plan/a.h": "",
    "plan/a.c": '#include "plan/a.h"\n#include "plan/b.h"\n#include "policy/runtime/runtime.h"',
    "plan/b.h": "",
    "plan/b.c": '#include "plan/b.h"\n#include "plan/c.h"\ntg_runtime_find("use --runtime sdcpp");',
    "plan/c.h": '// tg_runtime_sdcpp is "sdcpp"\n/*\n#include "plan/a.h"\n*/',
    "cli/main.c": '#include "base/text.h"',
}


def check(folder, changes):
    for name, text in (CORRECT_TREE | changes).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    command = [sys.executable, ROOT / "tools/checks/check_layers.py", folder]
    result = subprocess.run(command, stdout=subprocess.PIPE, text=True)
    return result.returncode, result.stdout.splitlines()


def test_a_correct_tree_passes(tmp_path):
    assert check(tmp_path, {}) == (0, [])


@pytest.mark.parametrize(
    ("file", "text", "words"),
    [
        ("base/x.c", '\n#include "plan/a.h"', "base/x.c:2: base/ may not include plan/"),
        ("base/x.c", '#include "../plan/a.h"', "base/ may not include plan/"),
        ("cli/main.c", '#include "plan/a.h"', "cli/ may not include plan/"),
        ("extra/x.c", '#include "base/text.h"', "extra/ is not in the list"),
        ("plan/b.h", '#include "plan/a.h"', "include cycle"),
        ("plan/b.c", '#include "plan/a.h"', "plan/b.c:1 includes plan/a.h"),
        ("plan/c.c", '#include "a.h"', "plan/b.c:2 includes plan/c.h"),
        ("plan/c.c", "if (runtime == &tg_runtime_comfyui)", "'tg_runtime_comfyui'"),
        ("plan/c.c", "if (runtime == &tg_runtime_new)", "'tg_runtime_new'"),
        ("plan/c.c", "case TG_RUNTIME_SDCPP:", "'TG_RUNTIME_SDCPP'"),
        ("plan/c.c", '#include "policy/runtime/records.h"', "'policy/runtime/records.h'"),
        ("plan/c.c", 'strcmp(runtime->name, "llamacpp")', "'llamacpp'"),
        ("plan/c.c", 'f(\'"\', "http://", "acestep");', "'acestep'"),
        ("plan/c.c", 'f("pytorch");', "'pytorch'"),
        ("read/container/pytorch/zip.c", 'f("diffusers");', "'diffusers'"),
        ("read/zip.c", '#include "base/text.h"', "read/ is not in the list"),
        ("plan/c.c", "component == TG_LANGUAGE_MODEL", "'TG_LANGUAGE_MODEL' belongs"),
        ("policy/arrange/llamacpp/x.c", "engine->acestep.config", "'acestep' belongs"),
        ("policy/arrange/acestep/x.c", '#include "../llamacpp/rope.h"', "rope.h' belongs"),
    ],
)
def test_each_fault_is_found(tmp_path, file, text, words):
    status, (fault,) = check(tmp_path, {file: text})
    assert status == 1 and file in fault and words in fault
