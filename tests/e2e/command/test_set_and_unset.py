"""--set and --unset in conversions, and the note about private metadata."""

import json

import pytest
from safetensors import safe_open
from support import Gguf, notice_codes, report, save_safetensors, togguf, weights

TENSORS = {"blocks.0.w.weight": weights(0, 64, 256)}
INTEGERS = {
    f"{kind[0].lower()}{bits}": (f"{kind}{bits}", low, low + 2**bits - 1)
    for bits in (8, 16, 32, 64)
    for kind, low in (("UINT", 0), ("INT", -(2 ** (bits - 1))))
}


def convert(tmp_path, *options, metadata=None, source=None, name="out.gguf", status=0):
    source = source or save_safetensors(tmp_path / "in.safetensors", TENSORS, metadata)
    return report("convert", source, "-o", tmp_path / name, "-f", *options, status=status)


def message(document, code):
    (text,) = (notice["message"] for notice in document["notices"] if notice["code"] == code)
    return text


def test_every_type_at_the_ends_of_its_range(tmp_path):
    expected = {
        "f32:0.25": (["FLOAT32"], 0.25),
        "f64:1e-300": (["FLOAT64"], 1e-300),
        'json:["a", "", "\\u00e9=:,"]': (["ARRAY", "STRING"], ["a", "", "é=:,"]),
        "json:[true,false]": (["ARRAY", "BOOL"], [True, False]),
        "json:[1, -2147483648]": (["ARRAY", "INT32"], [1, -(2**31)]),
        "json:[-1, 9007199254740993]": (["ARRAY", "INT64"], [-1, 2**53 + 1]),
        "json:[18446744073709551615]": (["ARRAY", "UINT64"], [2**64 - 1]),
        "json:[1, 0.5, 2e1]": (["ARRAY", "FLOAT32"], [1, 0.5, 20]),
        "json:[]": (["ARRAY"], []),
    }
    for name, (kind, low, high) in INTEGERS.items():
        expected |= {f"{name}:{value}": ([kind], value) for value in (low, high)}
    convert(tmp_path, *(f"--set=x.{i}={text}" for i, text in enumerate(expected)))
    written = Gguf(tmp_path / "out.gguf")
    found = [(written.types[f"x.{i}"], written.metadata[f"x.{i}"]) for i in range(len(expected))]
    assert found == list(expected.values())


def test_a_value_without_a_type_is_a_string_or_keeps_the_type_of_its_key(tmp_path):
    convert(tmp_path, "--set=x.n=u16:1", "--set=x.link=https://example.com", "--set=x.text=12")
    output = tmp_path / "out.gguf"
    togguf("edit", output, "--set=x.n=500", "--set=x.text=13")
    written = Gguf(output)
    assert written.types["x.n"] == [INTEGERS["u16"][0]]
    values = [written.metadata[key] for key in ("x.n", "x.link", "x.text")]
    assert values == [500, "https://example.com", "13"]
    assert "--set x.n" in togguf("edit", output, "--set=x.n=many", status=2).stderr


def test_a_value_that_its_type_does_not_hold_is_refused(tmp_path):
    wrong = [
        f"{name}:{n}" for name, (_, low, high) in INTEGERS.items() for n in (low - 1, high + 1)
    ]
    wrong += ["u8:", "i8:-", "u8:1.0", "uint:-1", "uint:4294967296", "f32:1e39", "f32:1e-60"]
    wrong += ["f64:nan", "f64:1e999", "float:", "bool:yes", "json:", "json:1"]
    wrong += ["json:{}", "json:[[1]]", 'json:[1,"a"]', "json:[null]", "json:[a]", "json:[1e39]"]
    wrong += ["json:[-1,18446744073709551615]", "json:[1] 2", "json:[true,null]"]
    for text in wrong:
        error = convert(tmp_path, "--set", f"x.y={text}", status=2)["error"]
        assert "--set x.y" in error["message"], text
    assert not (tmp_path / "out.gguf").exists()


def test_an_existing_key_keeps_its_integer_type(tmp_path):
    first = ["a=u8:1", "b=i64:1", "c=u64:1", "d=str:x", "e=u8:1", "f=json:[0.5]"]
    convert(tmp_path, *(f"--set={text}" for text in first), name="first.gguf")
    source = tmp_path / "first.gguf"
    second = ["a=int:255", f"b=int:{-(2**40)}", f"c=uint:{2**63}", "d=int:1", "e=i16:1"]
    second += ["f=json:[2]", "general.file_type=int:7"]
    convert(tmp_path, *(f"--set={text}" for text in second), source=source)
    written = Gguf(tmp_path / "out.gguf")
    assert {key: (written.types[key][-1], written.metadata[key]) for key in "abcdef"} == {
        "a": ("UINT8", 255),
        "b": ("INT64", -(2**40)),
        "c": ("UINT64", 2**63),
        "d": ("INT32", 1),
        "e": ("INT16", 1),
        "f": ("FLOAT32", [2]),
    }
    assert written.types["general.file_type"] == ["UINT32"]
    for text in "a=uint:256", "c=int:-1":
        assert "u" in convert(tmp_path, "--set", text, source=source, status=2)["error"]["message"]


def test_unset_takes_whole_keys_and_set_comes_after_it(tmp_path):
    metadata = dict.fromkeys(["note", "note.more", "ss_a", "ss_b", "ss_c"], "x")
    options = ["--set=ss_b=u8:1", "--unset=note", "--unset=ss_*", "--unset=more"]
    document = convert(tmp_path, *options, "--unset=general.name", "--verify", metadata=metadata)
    keys = Gguf(tmp_path / "out.gguf").metadata
    assert {key: keys[key] for key in metadata if key in keys} == {"note.more": "x", "ss_b": 1}
    assert "general.name" not in keys
    assert "'*more*'" in message(document, "no-such-key")


def test_a_safetensors_output_holds_each_value_as_text(tmp_path):
    options = ["--unset=*", "--set=n=u8:3", '--set=tags=json:["a"]', "--set=s=str:x"]
    convert(tmp_path, *options, metadata={"workflow": "{}"}, name="out.safetensors")
    metadata = safe_open(tmp_path / "out.safetensors", "numpy").metadata()
    del metadata["togguf.fingerprint"]
    assert metadata == {"format": "pt", "n": "3", "tags": '["a"]', "s": "x"}


def test_a_wide_pattern_leaves_the_keys_that_the_file_needs(tmp_path):
    tensors = TENSORS | {"patch.weight": weights(1, 8, 4, 2, 2, 2)}
    source = save_safetensors(tmp_path / "in.safetensors", tensors, {"config": "{}", "a": "b"})
    document = convert(tmp_path, "--unset=*", "--verify", source=source)
    written = Gguf(tmp_path / "out.gguf")
    assert set(written.metadata) == {
        "togguf.fingerprint",
        "togguf.family",
        "general.architecture",
        "config",
        "comfy.gguf.orig_shape.patch.weight",
    }
    assert "keeps" in message(document, "key-kept")

    document = convert(tmp_path, "--unset=config", source=source)
    assert "config" not in Gguf(tmp_path / "out.gguf").metadata
    assert {"level": "warning", "code": "needed-key"}.items() < document["notices"][-1].items()
    convert(tmp_path, "--unset=comfy.*", source=source)
    assert Gguf(tmp_path / "out.gguf").tensors["patch.weight"].shape == (8, 4, 2, 2, 2)
    convert(tmp_path, "--unset=comfy.gguf.orig_shape.patch.weight", source=source, status=2)
    convert(tmp_path, "--set=split.count=u16:1", source=source)
    convert(tmp_path, "--set=split.count=u16:2", "--strict", source=source, status=3)


def test_a_job_overrides_its_defaults_and_a_new_pattern_makes_an_output_stale(tmp_path):
    save_safetensors(tmp_path / "m.safetensors", TENSORS, {"a": "1", "b": "2", "c": "3"})
    defaults = {"unset": ["a"], "set": ["d=u8:4", "e=u8:5"]}
    jobs = [{"input": "m.safetensors", "output": "m.gguf", "unset": ["b", "d"], "set": "a=u8:6"}]
    (tmp_path / "jobs.json").write_text(json.dumps(dict(version=1, defaults=defaults, jobs=jobs)))

    def run(*options):
        (job,) = report("batch", "--jobs", tmp_path / "jobs.json", *options)["jobs"]
        keys = Gguf(tmp_path / "m.gguf").metadata
        return job["status"], {key: keys[key] for key in "abcde" if key in keys}

    assert run() == ("converted", {"a": 6, "c": "3", "e": 5})
    assert run()[0] == "skipped"
    assert run("--unset", "c") == ("converted", {"a": 6, "e": 5})


PRIVATE = {
    "workflow": '{"nodes": []}',
    "prompt": '{"1": {}}',
    "ss_sample_prompts": "a cat",
    "graph": '{"3": {"class_type": "KSampler"}}',
    "posix": "/home/someone/model.safetensors",
    "in_json": '{"dir": "/workspace/data"}',
    "in_command": "train.py --out=/mnt/d/runs",
    "drive": "D:\\new\\model.ckpt",
    "drive_in_json": json.dumps({"path": "C:\\Users\\someone"}),
    "drive_with_slashes": "C:/Users/someone",
    "share": "\\\\nas\\models\\a.pt",
    "home": "~/models",
    "odd {key}'s $name": "/Users/someone/x",
}
HARMLESS = {
    "modelspec.license": "https://example.com/home/license",
    "modelspec.thumbnail": "data:image/jpeg;base64,/9j/4AAQ/Skz/",
    "base_model": "owner/model",
    "description": "either/or, 1/2/3, A: yes, /think",
    "template": json.dumps("Q:\nA:\n"),
    "empty_prompt": "",
}


def test_private_metadata_is_left_out_unless_it_is_kept_or_set(tmp_path):
    note = message(convert(tmp_path, metadata=PRIVATE | HARMLESS), "private-metadata")
    assert f"'{next(iter(PRIVATE))}'" in note and "someone" not in note
    assert Gguf(tmp_path / "out.gguf").metadata.keys() & (PRIVATE | HARMLESS) == set(HARMLESS)
    document = convert(tmp_path, "--keep-key=*", "--set=mine=str:/a/b", metadata=PRIVATE | HARMLESS)
    assert "private-metadata" not in notice_codes(document)
    assert Gguf(tmp_path / "out.gguf").metadata.items() > (PRIVATE | {"mine": "/a/b"}).items()


@pytest.mark.parametrize("name", ["out.gguf", "out.safetensors"])
def test_hashes_of_the_source_are_not_copied(tmp_path, name):
    hashes = ["modelspec.hash_sha256", "sshs_model_hash", "sshs_legacy_hash"]
    metadata = dict.fromkeys(hashes, "0xfeed") | {"ss_sd_model_hash": "of the base model"}
    convert(tmp_path, metadata=metadata, name=name)
    written = (tmp_path / name).read_bytes()
    assert b"0xfeed" not in written and b"of the base model" in written
    assert "0xfeed" in togguf("inspect", tmp_path / "in.safetensors").stdout
