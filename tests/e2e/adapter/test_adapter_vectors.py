"""The corpus' adapters, against the merges that ComfyUI and PEFT computed."""

import numpy as np
import pytest
from support import corpus, load_safetensors, report, togguf

FOLDER = corpus("lora")
ROWS = [line.split("\t") for line in (FOLDER / "index.tsv").read_text().splitlines()[1:]]
REFUSED = {"wan_oft": "OFT", "wan_boft": "BOFT", "wan_glora": "GLoRA"}


@pytest.fixture(scope="module")
def decoded(tmp_path_factory):
    """Each base without an adapter, as F32."""
    folder, known = tmp_path_factory.mktemp("bases"), {}

    def decode(base):
        if base not in known:
            togguf("convert", FOLDER / base, "-t", "f32", "-o", folder / base)
            known[base] = load_safetensors(folder / base)
        return known[base]

    return decode


@pytest.mark.parametrize(
    "case, base, adapters", [row[:3] for row in ROWS], ids=[r[0] for r in ROWS]
)
def test_vector(case, base, adapters, decoded, tmp_path):
    output = tmp_path / "merged.safetensors"
    options = [f"--lora={FOLDER / adapter}" for adapter in adapters.split()]
    arguments = ["convert", FOLDER / base, *options, "-t", "f32", "-o", output]
    if case in REFUSED:
        error = report(*arguments, status=1)["error"]
        assert error["code"] == "unsupported" and f"uses {REFUSED[case]}," in error["message"]
        return
    document = report(*arguments)
    leftovers = sum(adapter["leftover_tensors"] for adapter in document["adapters"])
    assert leftovers == (6 if case == "wan_fun" else 0)
    expected = load_safetensors(FOLDER / f"{case}.expected.safetensors")
    tensors = document["outputs"][0]["tensors"]
    assert {tensor["name"] for tensor in tensors if "adapters" in tensor} == set(expected)
    merged = load_safetensors(output)
    assert set(merged) == set(decoded(base))
    for name, values in merged.items():
        wanted = expected.get(name, decoded(base)[name])
        limit = 1e-5 * np.abs(wanted).max() if name in expected else 0
        assert values.shape == wanted.shape and np.abs(values - wanted).max() <= limit, name
