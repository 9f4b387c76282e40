#!/usr/bin/env python3
"""Times a language model's conversion beside llama-quantize in the same run.

It generates a Hugging Face folder with the shapes of Qwen3-4B and a vocabulary of the same size.
togguf starts from that folder. llama-quantize, which must be on PATH, starts from a BF16 GGUF file
whose making is not timed. Needs Linux and GNU time.
"""

import argparse
import itertools
import json
import string
import tempfile
from pathlib import Path

from benchmark import Bench
from make_checkpoint import Spec, write_checkpoint

ROWS, TOKENS, WIDTH, FEED_FORWARD, HEADS, KEY_HEADS, HEAD = 151936, 151643, 2560, 9728, 32, 8, 128


def tensors(layers: int) -> list[Spec]:
    block = {
        "input_layernorm": (WIDTH,),
        "post_attention_layernorm": (WIDTH,),
        "self_attn.q_norm": (HEAD,),
        "self_attn.k_norm": (HEAD,),
        "self_attn.q_proj": (HEADS * HEAD, WIDTH),
        "self_attn.k_proj": (KEY_HEADS * HEAD, WIDTH),
        "self_attn.v_proj": (KEY_HEADS * HEAD, WIDTH),
        "self_attn.o_proj": (WIDTH, HEADS * HEAD),
        "mlp.gate_proj": (FEED_FORWARD, WIDTH),
        "mlp.up_proj": (FEED_FORWARD, WIDTH),
        "mlp.down_proj": (WIDTH, FEED_FORWARD),
    }
    shapes = {"embed_tokens": (ROWS, WIDTH), "norm": (WIDTH,)}
    shapes |= {f"layers.{i}.{name}": shape for i in range(layers) for name, shape in block.items()}
    return [Spec(f"model.{name}.weight", "BF16", shape) for name, shape in shapes.items()]


def tokenizer() -> dict[str, object]:
    """Its file has 11 MB, as Qwen3's has. Each token is an earlier one with a letter added."""
    letters = "Ġä¸å" + string.ascii_lowercase[:3]
    words = ("".join(word) for n in range(1, 8) for word in itertools.product(letters, repeat=n))
    tokens = list(itertools.islice(words, TOKENS))
    model = {
        "type": "BPE",
        "vocab": {token: number for number, token in enumerate(tokens)},
        "merges": [[token[:-1], token[-1]] for token in tokens if len(token) > 1],
    }
    return {
        "added_tokens": [{"id": TOKENS, "content": "<|endoftext|>", "special": True}],
        "pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": False},
        "model": model,
    }


def write_model(folder: Path, layers: int) -> None:
    config = {
        "model_type": "qwen3",
        "num_hidden_layers": layers,
        "vocab_size": ROWS,
        "hidden_size": WIDTH,
        "intermediate_size": FEED_FORWARD,
        "num_attention_heads": HEADS,
        "num_key_value_heads": KEY_HEADS,
        "head_dim": HEAD,
        "max_position_embeddings": 40960,
        "tie_word_embeddings": True,
        "eos_token_id": TOKENS,
    }
    folder.mkdir()
    for name, content in {"config.json": config, "tokenizer.json": tokenizer()}.items():
        (folder / name).write_text(json.dumps(content, indent=2, ensure_ascii=False), "utf-8")
    write_checkpoint(folder / "model.safetensors", tensors(layers))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", type=Path, default=Path(__file__).parents[2] / "build/togguf")
    parser.add_argument("--folder", type=Path, default=Path("/dev/shm"))
    parser.add_argument("--layers", type=int, default=4, help="Qwen3-4B has 36")
    parser.add_argument("--type", default="Q4_K_M")
    parser.add_argument("--threads", type=int, default=2)
    arguments = parser.parse_args()

    with tempfile.TemporaryDirectory(dir=arguments.folder) as name:
        folder, threads = Path(name), arguments.threads
        model, floats, output = folder / "model", folder / "floats.gguf", folder / "output.gguf"
        bench = Bench(arguments.program, folder, threads)
        write_model(model, arguments.layers)
        convert: list[str | Path] = ["convert", model, "--runtime", "llamacpp", "-t"]
        bench.togguf(threads, [*convert, "bf16", "-o", floats], [])

        # Each output is removed before the next run, so that both tools write to pages that have
        # been used before. A virtual machine is several times slower to touch others.
        ours = []
        for _ in range(3):
            ours.append(bench.togguf(threads, [*convert, arguments.type, "-o", output], []))
            size = output.stat().st_size
            output.unlink()
        quietly = ["sh", "-c", 'exec "$@" >/dev/null 2>&1', "sh", "llama-quantize"]
        theirs = bench.measure([*quietly, floats, output, arguments.type, str(threads)], [])
        seconds = sorted(run.seconds for run in ours)[1]
        print(f"togguf          {seconds:6.2f} s  {max(run.mebibytes for run in ours):6.1f} MiB")
        print(f"llama-quantize  {theirs.seconds:6.2f} s  {theirs.mebibytes:6.1f} MiB")
        ratio = size / output.stat().st_size
        print(f"{theirs.seconds / seconds:.1f} times as fast, with a file of {ratio:.5f} the size")


if __name__ == "__main__":
    main()
