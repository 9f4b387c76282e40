"""Converts for llama.cpp, and says what its files should hold."""

import gguf
import numpy as np
from language_models import (
    HEADS,
    INNER,
    KEY_HEADS,
    TOKENS,
    WIDTH,
    tensors_of,
)
from support import (
    Gguf,
    notice_codes,
    report,
    togguf,
)

RUNTIME = ("--runtime", "llamacpp")

ARCHITECTURES = {
    "llama": "llama",
    "mistral": "llama",
    "mixtral": "llama",
    "qwen2": "qwen2",
    "qwen3": "qwen3",
    "qwen3_moe": "qwen3moe",
    "gemma2": "gemma2",
    "gemma3_text": "gemma3",
    "t5": "t5encoder",
}

YARN = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 128}


def convert(source, *options):
    """Returns the output's path, and the codes of the notices."""
    path = source.with_name("out.gguf")
    document = report("convert", source, "-o", path, "--force", *RUNTIME, *options)
    return path, notice_codes(document)


def refusal(source, *options, status=1):
    output = source.with_name("out.gguf")
    message = togguf("convert", source, "-o", output, *RUNTIME, *options, status=status).stderr
    assert not output.exists()
    return message


def as_llama_cpp_has_them(kind, tensors):
    """Under gguf-py's names, with Llama's rows interleaved and 1 added to Gemma's norms."""
    label = ARCHITECTURES[kind]
    architecture = next(key for key, name in gguf.MODEL_ARCH_NAMES.items() if name == label)
    names = gguf.get_tensor_name_map(architecture, 2)
    result, stacks = {}, {}
    for name, values in tensors.items():
        heads = {"q_proj": HEADS, "k_proj": KEY_HEADS}.get(name.split(".")[-2])
        if label == "llama" and heads:
            values = values.reshape(heads, 2, -1, WIDTH).swapaxes(1, 2).reshape(values.shape)
        if label.startswith("gemma") and "norm" in name:
            values = values + 1
        if ".experts." in name:
            _, _, block, module, _, _, part, _ = name.split(".")
            start = "model.layers.{}.mlp" if module == "mlp" else "layers.{}.feed_forward"
            stacks.setdefault(f"{start.format(block)}.experts.{part}.weight", []).append(values)
        else:
            result[name] = values
    result |= {name: np.stack(experts) for name, experts in stacks.items()}
    return {names.get_name(name, (".weight",)): values for name, values in result.items()}


def assert_holds(path, expected):
    tensors = Gguf(path).tensors
    assert set(tensors) == set(expected)
    for name, values in expected.items():
        np.testing.assert_allclose(tensors[name].values, values, 1e-6, 1e-6, err_msg=name)


def save_as_another_converter(path, kind="llama", keys=None, tensors=None):
    """A value of None leaves the key or the tensor out."""
    label = ARCHITECTURES[kind]
    sizes = {
        "block_count": 2,
        "context_length": 512,
        "embedding_length": WIDTH,
        "feed_forward_length": INNER,
        "attention.head_count": HEADS,
        "attention.head_count_kv": KEY_HEADS,
        "attention.key_length": 32,
        "attention.layer_norm_rms_epsilon": 1e-5,
    }
    metadata = {f"{label}.{key}": value for key, value in sizes.items()}
    metadata |= {"tokenizer.ggml.model": "llama", "tokenizer.ggml.tokens": ["a"] * TOKENS}
    writer = gguf.GGUFWriter(path, label)
    for key, value in (metadata | (keys or {})).items():
        if isinstance(value, int):
            writer.add_uint32(key, value)
        elif value is not None:
            writer.add_key_value(key, value, gguf.GGUFValueType.get_type(value))
    for name, values in (as_llama_cpp_has_them(kind, tensors_of(kind)) | (tensors or {})).items():
        if values is not None:
            writer.add_tensor(name, values)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path
