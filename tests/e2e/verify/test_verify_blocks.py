"""`verify --source` finds one damaged block, and passes what correct encoders write."""

from pathlib import Path

import gguf
import numpy as np
import pytest
from containers import quantized, save_gguf, save_old_imatrix
from quantizers import EFFORTS, TYPES, Ggml, synthetic_matrices
from support import ggml_library, report, save_safetensors, togguf
from verify_support import stored_data

ROWS, COLUMNS, TRIALS = 16, 1024, 20
# Where each type keeps the bytes of its codes, within a block.
CODES = {
    "Q8_0": slice(2, None),
    "Q6_K": slice(0, 192),
    "Q5_K": slice(16, None),
    "Q5_1": slice(4, None),
    "Q5_0": slice(2, None),
    "Q4_K": slice(16, None),
    "Q4_1": slice(4, None),
    "Q4_0": slice(2, None),
    "IQ4_NL": slice(2, None),
    "IQ4_XS": slice(8, None),
    "Q3_K": slice(0, 96),
    "Q2_K": slice(16, 80),
}


def convert(folder, tensors, kind, *options):
    source, output = save_safetensors(folder / "m.safetensors", tensors), folder / "m.gguf"
    togguf("convert", source, "-o", output, "-f", f"--tensor-type=*={kind}", *options)
    return output, source


def failed_tensors(output, source):
    document = report("verify", output, "--source", source, status=None)
    return {tensor["name"] for tensor in document["tensors"] if not tensor["ok"]}


@pytest.mark.parametrize("kind", TYPES)
@pytest.mark.parametrize("damage", ["random codes", "zeroed"])
def test_one_damaged_block_beside_outlier_columns(kind, damage, tmp_path):
    random = np.random.default_rng(0)
    gains = np.where(np.arange(COLUMNS) % 256 == 7, 100, 1)
    tensors = {
        f"{trial}.weight": (random.standard_normal((ROWS, COLUMNS)) * 0.02 * gains).astype("f4")
        for trial in range(TRIALS + 1)
    }
    output, source = convert(tmp_path, tensors, kind)
    block_bytes = gguf.GGML_QUANT_SIZES[gguf.GGMLQuantizationType[kind]][1]
    damaged = list(tensors)[1:]
    for tensor in gguf.GGUFReader(output, "r+").tensors[1:]:
        block = tensor.data.reshape(-1, block_bytes)[random.integers(ROWS * 4)]
        if damage == "zeroed":
            block[:] = 0
        else:
            block[CODES[kind]] = random.integers(0, 256, block[CODES[kind]].size)
    assert failed_tensors(output, source) == set(damaged)


def test_the_position_of_a_block_with_a_wrong_scale_is_given(tmp_path):
    values = dict(synthetic_matrices(ROWS))["outlier columns"]
    output, source = convert(tmp_path, {"a.weight": values}, "Q8_0")
    stored_data(output, "a.weight")[5, 3 * 34 : 3 * 34 + 2].view(np.float16)[0] *= 1.25
    assert "[5, 96]" in togguf("verify", output, "--source", source, status=3).stderr


MATRICES = {f"{i}.weight": matrix for i, (_, matrix) in enumerate(synthetic_matrices(ROWS))}
# Uneven, with scattered columns and one whole block that calibration never drove.
IMPORTANCE = np.random.default_rng(1).lognormal(0, 2, COLUMNS).astype("f4")
IMPORTANCE[::50] = IMPORTANCE[64:96] = 0


@pytest.mark.parametrize("kind", TYPES)
def test_own_files_pass_at_every_effort(kind, tmp_path):
    imatrix = save_old_imatrix(tmp_path / "imatrix.dat", dict.fromkeys(MATRICES, IMPORTANCE))
    for effort in EFFORTS:
        for options in ([], ["--imatrix", imatrix]):
            assert not failed_tensors(
                *convert(tmp_path, MATRICES, kind, "--effort", effort, *options)
            )


@pytest.mark.parametrize("kind", ["Q8_0", "Q5_1", "Q5_0", "Q4_1", "Q4_0"])
def test_gguf_pys_files_pass(kind, tmp_path):
    stored = {name: quantized(matrix, kind) for name, matrix in MATRICES.items()}
    source = save_safetensors(tmp_path / "m.safetensors", MATRICES)
    assert not failed_tensors(save_gguf(tmp_path / "m.gguf", stored), source)


@pytest.mark.parametrize("kind", TYPES)
def test_ggmls_files_pass(kind, tmp_path):
    ggml = Ggml(Path(ggml_library()))
    source = save_safetensors(tmp_path / "m.safetensors", MATRICES)
    # ggml zeroes a block that has no importance, which is too much error for some distributions.
    scattered = np.where(np.arange(COLUMNS) // 32 == 2, 1, IMPORTANCE).astype("f4")
    for importance, first in ((None, None), (scattered, IMPORTANCE)):
        by_name = dict.fromkeys(MATRICES, importance) | {"0.weight": first}
        stored = {
            name: (ggml.quantize(kind, matrix, by_name[name]), gguf.GGMLQuantizationType[kind])
            for name, matrix in MATRICES.items()
        }
        assert not failed_tensors(save_gguf(tmp_path / "m.gguf", stored), source)
