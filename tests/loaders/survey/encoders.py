"""How each text encoder of ComfyUI is built, how it is published, and which family it should be."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import sources

from survey.checkpoint import Shapes, Spelling, replacing, unchanged
from survey.denoisers import CLIP_TABLE
from survey.sdcpp import Use


@dataclass(frozen=True)
class Seed:
    family: str
    # The `type` of the loader node.
    clip_type: str = "stable_diffusion"
    # The tensor that holds the tokenizer in ComfyUI's release.
    tokenizer: str | None = None
    # Applied to the tensors of the class, it gives those that ComfyUI's loader takes.
    release: Spelling = unchanged
    # Other ways in which it is published, each applied to the release.
    spellings: Mapping[str, Spelling] = field(default_factory=dict)
    # For an encoder that ComfyUI loads only as one of a pair: its attribute there.
    paired_as: str | None = None
    # What ComfyUI must find in the other file of the pair.
    partner: Shapes = field(default_factory=dict)
    # None if stable-diffusion.cpp does not have the model.
    sdcpp: Use | None = None
    # A layer of the model that ComfyUI-GGUF does not have, so that no GGUF file of it loads.
    lacking: str | None = None
    # Options that togguf needs to write it for ComfyUI.
    options: tuple[str, ...] = ()


def beside(version: str, *clues: str, option: str = "--llm") -> Use:
    """An encoder for sd-cli, with the tensors by which that knows the denoiser."""
    shapes: Shapes = {f"model.diffusion_model.{name}": (3072, 3072) for name in clues}
    return Use(version, option, f"text_encoders.{option.strip('-')}.", shapes)


def tokenizer_json() -> bytes:
    """A tokenizer of Hugging Face's kind. Like real ones it has bytes above 127."""
    model = {"type": "WordLevel", "vocab": {"?": 0, "\N{LOWER ONE EIGHTH BLOCK}": 1}}
    document = {"version": "1.0", "model": model | {"unk_token": "?"}}
    return json.dumps(document, ensure_ascii=False).encode()


TOKENIZERS = sources.TOKENIZERS | {"tokenizer_json": tokenizer_json}

HEAD = ("model.lm_head.", "lm_head.")
# transformers 4.52 moved the language model and the vision tower of a multimodal model.
NESTED = replacing(
    HEAD,
    ("model.", "model.language_model."),
    ("visual.", "model.visual."),
    ("vision_model.", "model.vision_tower.vision_model."),
    ("multi_modal_projector.", "model.multi_modal_projector."),
)
WRAPPED = replacing(
    ("model.lm_head.", "language_model.lm_head."),
    ("model.", "language_model.model."),
    ("vision_model.", "vision_tower.vision_model."),
)
MULTIMODAL = {"transformers 4.51": WRAPPED, "transformers 4.52": NESTED}

FLUX = "double_blocks.0.img_attn.qkv.weight"
FLUX2 = "double_stream_modulation_img.lin.weight"
QWEN_IMAGE = "transformer_blocks.0.img_mod.1.weight"
LTX2 = "adaln_single.emb.timestep_embedder.linear_1.bias"
WAN = ("blocks.0.cross_attn.norm_k.weight", "blocks.29.cross_attn.norm_k.weight")

CLIP = {"transformers 5": replacing(("text_model.", ""))}
HEADLESS = {"headless": replacing(("model.", ""))}
QWEN3 = Seed("qwen3", release=replacing(HEAD), spellings=HEADLESS)
QWEN25 = Seed("qwen2.5-vl", spellings={"transformers 4.52": NESTED})
QWEN35 = Seed("qwen3.5", release=NESTED)
QWEN3_VL = Seed("qwen3-vl", release=NESTED)
GEMMA3 = Seed("gemma3", tokenizer="spiece_model", spellings=MULTIMODAL)
GEMMA4_TOWERS = replacing(
    ("model.", "model.language_model."),
    ("vision_model.", "model.vision_tower."),
    ("audio_model.", "model.audio_tower."),
    ("multi_modal_projector.", "model.embed_vision."),
    ("audio_projector.", "model.embed_audio."),
)
GEMMA4 = Seed("gemma4", tokenizer="tokenizer_json", spellings={"transformers": GEMMA4_TOWERS})
MISTRAL = Seed("mistral", tokenizer="tekken_model", spellings=MULTIMODAL)

# By the name in comfy.sd.TEModel. A word in brackets marks another model that it stands for.
SEEDS = {
    "CLIP_L": Seed("clip-l", spellings=CLIP, sdcpp=beside("Flux", FLUX, option="--clip_l")),
    "CLIP_H": Seed(
        "clip-h",
        spellings=CLIP,
        sdcpp=Use("SD 2.x", "--clip_l", "cond_stage_model.", {CLIP_TABLE: (49408, 1024)}),
    ),
    "CLIP_G": Seed(
        "clip-g",
        spellings=CLIP,
        sdcpp=beside("SD3", "joint_blocks.0.x_block.attn.qkv.weight", option="--clip_g"),
    ),
    "JINA_CLIP_2": Seed("jina-clip", "newbie", "spiece_model", paired_as="jina"),
    "T5_XXL": Seed("t5", sdcpp=beside("Flux", FLUX, option="--t5xxl")),
    "T5_XXL (UMT5)": Seed(
        "umt5", "wan", "spiece_model", sdcpp=beside("Wan", *WAN, option="--t5xxl")
    ),
    "T5_XXL_OLD": Seed("t5"),
    "T5_XL": Seed("pile-t5"),
    "T5_XL (mT5)": Seed("t5", "hunyuan_dit", paired_as="mt5xl"),
    "T5_XL (BERT)": Seed("bert", "hunyuan_dit", paired_as="hydit_clip"),
    "T5_BASE": Seed("t5"),
    "T5_BASE (UMT5)": Seed("umt5", "ace", "spiece_model"),
    "BYT5_SMALL_GLYPH": Seed("t5", "hunyuan_image", paired_as="byt5_small"),
    "T5_GEMMA": Seed("t5gemma", tokenizer="spiece_model", spellings=HEADLESS),
    "LLAMA3_8": Seed("llama", spellings=MULTIMODAL),
    "MISTRAL3_24B": replace(
        MISTRAL, sdcpp=beside("Flux.2", FLUX, FLUX2, "single_blocks.47.linear1.weight")
    ),
    "MISTRAL3_24B_PRUNED_FLUX2": MISTRAL,
    "MINISTRAL_3_3B": replace(
        MISTRAL, family="ministral", sdcpp=beside("Ernie", "layers.0.adaLN_sa_ln.weight")
    ),
    "GEMMA_2_2B": Seed(
        "gemma2",
        tokenizer="spiece_model",
        spellings=HEADLESS,
        sdcpp=beside("PiD", "net.lq_proj.latent_proj.0.weight"),
    ),
    "GEMMA_3_4B": GEMMA3,
    "GEMMA_3_4B_VISION": GEMMA3,
    "GEMMA_3_12B": replace(GEMMA3, sdcpp=beside("LTXAV", LTX2)),
    "GEMMA_4_E2B": GEMMA4,
    "GEMMA_4_E4B": GEMMA4,
    "GEMMA_4_12B": GEMMA4,
    "GEMMA_4_31B": GEMMA4,
    "GPT_OSS_20B": Seed(
        "gpt-oss",
        tokenizer="tokenizer_json",
        lacking="MoEExperts",
        options=("--allow", "unsupported-model"),
    ),
    "QWEN25_3B": QWEN25,
    "QWEN25_7B": replace(QWEN25, sdcpp=beside("Qwen Image", QWEN_IMAGE)),
    "QWEN3_06B": QWEN3,
    "QWEN3_2B": QWEN3,
    "QWEN3_2B (ACE-Step)": Seed(
        "ace-step-1.5-lm",
        "ace",
        paired_as="qwen3_2b",
        partner={"model.layers.0.post_attention_layernorm.weight": (1024,)},
        options=("--runtime", "comfyui"),
    ),
    "QWEN3_4B": replace(QWEN3, sdcpp=beside("Z-Image", "cap_embedder.0.weight")),
    "QWEN3_8B": QWEN3,
    "QWEN3VL_4B": replace(QWEN3_VL, sdcpp=beside("Krea2", "txtfusion.projector.weight")),
    "QWEN3VL_8B": QWEN3_VL,
    "QWEN3VL_32B": Seed("qwen3-vl"),
    "QWEN35_08B": QWEN35,
    "QWEN35_2B": QWEN35,
    "QWEN35_4B": QWEN35,
    "QWEN35_9B": QWEN35,
    "QWEN35_27B": QWEN35,
}
