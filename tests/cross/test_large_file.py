"""Offsets past 4 GiB, in the input and in the output. Needs 9 GB of disk."""

import shutil

import make_checkpoint
from foreign import check_same_bytes


def test_a_file_above_4_gib_in_a_folder_with_a_non_ascii_name(tmp_path):
    folder = tmp_path / "Модели 模型"
    folder.mkdir()
    try:
        specs = make_checkpoint.sample(width=2048, blocks=14)
        source = make_checkpoint.write_checkpoint(folder / "флюкс 大.safetensors", specs)
        (output,) = check_same_bytes(folder, source.name, "-t", "f16")
        assert min(source.stat().st_size, output.stat().st_size) > 2**32 + 2**25
    finally:
        shutil.rmtree(folder)
