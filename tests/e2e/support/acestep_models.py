"""Small but whole ACE-Step models, with the names that the engines' loaders ask for."""

import json

from containers import dense, save_torch
from planning import BF16, int8, saved, tensors
from support import weights

WIDTH, HEAD, INNER = 256, 128, 512
QWEN3_CONFIG = {
    "num_hidden_layers": 2,
    "hidden_size": WIDTH,
    "intermediate_size": INNER,
    "num_attention_heads": 2,
    "num_key_value_heads": 1,
    "head_dim": HEAD,
    "vocab_size": 8,
    "rms_norm_eps": 1e-6,
    "rope_theta": 1000000,
}
DIT_CONFIG = QWEN3_CONFIG | {
    "in_channels": 192,
    "audio_acoustic_hidden_dim": 64,
    "patch_size": 2,
    "sliding_window": 128,
    "num_lyric_encoder_hidden_layers": 1,
    "num_timbre_encoder_hidden_layers": 1,
    "num_attention_pooler_hidden_layers": 1,
    "is_turbo": True,
}


def under(prefix, shapes):
    return {f"{prefix}.{name}": shape for name, shape in shapes.items()}


def linear(name, rows, *columns):
    return {f"{name}.weight": (rows, *columns), f"{name}.bias": (rows,)}


def norms(*names):
    return {f"{name}.weight": (WIDTH,) for name in names}


ATTENTION = (
    {f"{part}_proj.weight": (WIDTH, WIDTH) for part in "qo"}
    | {f"{part}_proj.weight": (HEAD, WIDTH) for part in "kv"}
    | {f"{part}_norm.weight": (HEAD,) for part in "qk"}
)
ATTENTION_AND_MLP = under("self_attn", ATTENTION) | {
    "mlp.gate_proj.weight": (INNER, WIDTH),
    "mlp.up_proj.weight": (INNER, WIDTH),
    "mlp.down_proj.weight": (WIDTH, INNER),
}
QWEN3_LAYER = ATTENTION_AND_MLP | norms("input_layernorm", "post_attention_layernorm")
DIT_LAYER = (
    ATTENTION_AND_MLP
    | under("cross_attn", ATTENTION)
    | norms("self_attn_norm", "cross_attn_norm", "mlp_norm")
    | {"scale_shift_table": (1, 6, WIDTH)}
)
TIME = linear("linear_1", WIDTH, 256) | linear("linear_2", WIDTH, WIDTH)
TIME |= linear("time_proj", 6 * WIDTH, WIDTH)


def encoder(prefix, columns):
    shapes = linear("embed_tokens", WIDTH, columns) | under("layers.0", QWEN3_LAYER) | norms("norm")
    return under(prefix, shapes)


QWEN3 = (
    {"embed_tokens.weight": (8, WIDTH)}
    | under("layers.0", QWEN3_LAYER)
    | under("layers.1", QWEN3_LAYER)
    | norms("norm")
)
DIT = (
    under("decoder.layers.0", DIT_LAYER)
    | under("decoder.layers.1", DIT_LAYER)
    | under("decoder.time_embed", TIME)
    | under("decoder.time_embed_r", TIME)
    | linear("decoder.condition_embedder", WIDTH, WIDTH)
    | linear("decoder.proj_in.1", WIDTH, 192, 2)
    | {"decoder.proj_out.1.weight": (WIDTH, 64, 2), "decoder.proj_out.1.bias": (64,)}
    | norms("decoder.norm_out")
    | encoder("encoder.lyric_encoder", 1024)
    | encoder("encoder.timbre_encoder", 64)
    | encoder("tokenizer.attention_pooler", WIDTH)
    | encoder("detokenizer", WIDTH)
    | linear("detokenizer.proj_out", 64, WIDTH)
    | linear("tokenizer.audio_acoustic_proj", WIDTH, 64)
    | linear("tokenizer.quantizer.project_in", 6, WIDTH)
    | linear("tokenizer.quantizer.project_out", WIDTH, 6)
    | {
        "decoder.scale_shift_table": (1, 2, WIDTH),
        "encoder.text_projector.weight": (WIDTH, 1024),
        "encoder.timbre_encoder.special_token": (1, 1, WIDTH),
        "tokenizer.attention_pooler.special_token": (1, 1, WIDTH),
        "detokenizer.special_tokens": (1, 5, WIDTH),
        "null_condition_emb": (1, 1, WIDTH),
    }
)


def write_config(folder, config):
    (folder / "config.json").write_text(json.dumps(config))


def dit_folder(parent, config=DIT_CONFIG, shapes=DIT, dtype=BF16, frames=15000):
    folder = parent / "acestep-v15-test"
    folder.mkdir(exist_ok=True)
    saved(folder, tensors(shapes, dtype))
    write_config(folder, config)
    save_torch(folder / "silence_latent.pt", dense("0", weights(0, 1, 64, frames)))
    return folder


def qwen3_folder(parent, name, config=QWEN3_CONFIG, prefix=""):
    folder = parent / name
    folder.mkdir(exist_ok=True)
    saved(folder, tensors(QWEN3, prefix=prefix))
    write_config(folder, config)
    (folder / "vocab.json").write_text('{"a": 0, "b": 1, "ab": 2}')
    (folder / "merges.txt").write_text("a b\n")
    return folder


CONFIG = {
    "num_hidden_layers": 1,
    "rope_theta": 1000000,
    "is_turbo": False,
    "head_dim": None,
    "tie_word_embeddings": True,
    "fsq_input_levels": [8, 5],
    "note": 'a "b \\" c\\',
}

SILENCE = weights(0, 1, 64, 10)

LAYER = "decoder.layers.0."

Q, K, V, GATE, UP, DOWN, CROSS_Q, CROSS_K, CROSS_V = (
    f"{LAYER}{name}_proj.weight"
    for name in [
        "self_attn.q",
        "self_attn.k",
        "self_attn.v",
        "mlp.gate",
        "mlp.up",
        "mlp.down",
        "cross_attn.q",
        "cross_attn.k",
        "cross_attn.v",
    ]
)

TIME = "decoder.time_embed.linear_1.weight"

LAYERS = {Q, K, V, GATE, UP, DOWN, CROSS_Q, CROSS_K, CROSS_V, TIME}

OUTSIDE = ["encoder.text_projector.weight", "decoder.unknown.weight"]


def write_config_and_latent(folder):
    (folder / "config.json").write_text(json.dumps(CONFIG, indent=2))
    save_torch(folder / "silence_latent.pt", dense("0", SILENCE))


def dit(groups=None):
    """Every layer is int8, rotated in groups of 64 unless `groups` gives another size or 0."""
    model = tensors({LAYER + "norm.weight": (8,)})
    for name in sorted([*LAYERS, *OUTSIDE], reverse=True):
        group = (groups or {}).get(name, 64)
        model |= int8(name, 8, 256, convrot=group > 0, convrot_groupsize=group or 256)
    return model


def model_folder(tmp_path, name, model):
    folder = tmp_path / name
    folder.mkdir(parents=True)
    saved(folder, model)
    (folder / "config.json").write_text(json.dumps(QWEN3_CONFIG | {"tie_word_embeddings": True}))
    (folder / "vocab.json").write_text(json.dumps({"Ġb": 1, "#": 2, "a": 0}))
    (folder / "merges.txt").write_bytes("#version: 0.2\r\nĠ b\r\n\r\n# #".encode())
    return folder
