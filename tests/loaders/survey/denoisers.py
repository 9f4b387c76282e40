"""How each model class of ComfyUI is built, how it is published, and which family it should be.

A class is built from its own `unet_config`, completed by a seed. Stacks are cut to a few blocks
where both runtimes count them.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from survey.checkpoint import Shapes, Spelling, replacing, unchanged
from survey.sdcpp import Use

DEPTH = 3


@dataclass(frozen=True)
class Seed:
    family: str
    # Arguments of the network, beside those that the class gives.
    config: Mapping[str, Any] = field(default_factory=dict)
    # For a class whose sizes are built into ComfyUI's detection: the tensors that it looks at.
    clues: Shapes = field(default_factory=dict)
    # Tensors that ComfyUI takes from the same file for a module beside the network.
    beside: Shapes = field(default_factory=dict)
    # The ways in which it is published, by title. ComfyUI's own loader is given the untitled one.
    spellings: Mapping[str, Spelling] = field(default_factory=lambda: {"": unchanged})
    # What the file's `config` metadata must say for ComfyUI to build this class.
    declared: Mapping[str, Any] | None = None
    # None if stable-diffusion.cpp does not have the model.
    sdcpp: Use | None = None
    # Options that togguf needs to write it for ComfyUI.
    options: tuple[str, ...] = ()

    def used_as(self, use: Use) -> "Seed":
        return replace(self, sdcpp=use)

    def but(self, **config: Any) -> "Seed":
        return replace(self, config={**self.config, **config})


def with_scales(shapes: Shapes) -> Shapes:
    """Black Forest Labs' name for the weights of an RMS norm."""
    norm = r"((?:query|key|txt)_norm|norms\.\d+|^nerf_.*\.norm)\.weight$"
    return {re.sub(norm, r"\1.scale", name): shape for name, shape in shapes.items()}


def fusing(parts: str, whole: str, count: int) -> Spelling:
    """The spelling in which `count` layers that ComfyUI cuts from one tensor are that tensor."""

    def fuse(shapes: Shapes) -> Shapes:
        fused = {}
        for name, shape in shapes.items():
            new_name = re.sub(parts, whole, name)
            fused[new_name] = shape if new_name == name else (count * shape[0], *shape[1:])
        return fused

    return fuse


def pixeldit_under(prefix: str) -> Spelling:
    fuse = fusing(r"^(pixel_blocks\.\d+\.adaLN_modulation)_(msa|mlp)\.", r"\1.0.", 2)
    return lambda shapes: replacing(("", prefix))(fuse(shapes))


def whole_checkpoint(prefix: str, beside: str, vae: str) -> Spelling:
    spell = replacing((beside, beside), ("", prefix))
    return lambda shapes: spell(shapes) | {vae + "decoder.conv_in.weight": (512, 4, 3, 3)}


def unet(family: str, depths: list[int], middle: int, blocks: int = 2, **config: Any) -> Seed:
    """`depths` are those of the transformers at each resolution."""
    shared = {
        "image_size": 32,
        "in_channels": 4,
        "out_channels": 4,
        "use_spatial_transformer": True,
        "legacy": False,
        "channel_mult": [1, 2, 4, 4][: len(depths)],
        "num_res_blocks": [blocks] * len(depths),
        "transformer_depth": [depth for depth in depths for _ in range(blocks)],
        "transformer_depth_output": [depth for depth in depths for _ in range(blocks + 1)],
        "transformer_depth_middle": middle,
    }
    return Seed(family, shared | config)


def seconds(name: str, learned: bool = True) -> Shapes:
    """Stable Audio's embedder of a time in seconds."""
    start = f"conditioner.conditioners.seconds_{name}.embedder.embedding."
    shapes = {"1.weight": (768, 256 + learned), "1.bias": (768,)}
    shapes |= {"0.weights": (128,)} if learned else {}
    return replacing(("", start))(dict(shapes))


CLIP_TABLE = "cond_stage_model.transformer.text_model.embeddings.token_embedding.weight"
WITH_TWO_CLIPS = Use("SDXL", beside={"conditioner.embedders.1.model.ln_final.weight": (1280,)})
BOTH_NORMS = {"": unchanged, "reference names": with_scales}

SD1 = unet("sd1", [1, 1, 1, 0], 1)
UNCLIP = unet("unclip", [1, 1, 1, 0], 1, num_classes="sequential")
SDXL = unet("sdxl", [0, 2, 10], 10, num_classes="sequential")
SVD = unet(
    "svd",
    [1, 1, 1, 0],
    1,
    num_classes="sequential",
    extra_ff_mix_layer=True,
    use_spatial_context=True,
    merge_strategy="learned_with_images",
    video_kernel_size=[3, 1, 1],
)
CASCADE = Seed(
    "stable-cascade",
    spellings={"": unchanged, "reference names": fusing(r"\.to_[qkv]\.", ".in_proj_", 3)},
)
STABLE_AUDIO = Seed(
    "stable-audio",
    {"depth": DEPTH, "timestep_features_type": "learned"},
    beside=seconds("start") | seconds("total"),
    spellings={
        "": unchanged,
        "whole checkpoint": whole_checkpoint("model.model.", "conditioner.", "pretransform.model."),
    },
)
FLUX_CLUES: Shapes = {
    "double_blocks.0.img_attn.norm.key_norm.weight": (128,),
    "img_in.weight": (3072, 64),
}
FLUX = Seed(
    "flux1",
    {"depth": DEPTH, "depth_single_blocks": DEPTH},
    FLUX_CLUES | {"vector_in.in_layer.weight": (3072, 768)},
    spellings=BOTH_NORMS,
    sdcpp=Use("Flux"),
)
CHROMA_CLUES = FLUX_CLUES | {"distilled_guidance_layer.norms.0.weight": (5120,)}
HUNYUAN = Seed(
    "hunyuan-video",
    {"depth": DEPTH, "depth_single_blocks": DEPTH, "vec_in_dim": 768, "guidance_embed": True},
    {
        "txt_in.individual_token_refiner.blocks.0.norm1.weight": (3072,),
        "txt_in.input_embedder.weight": (3072, 4096),
        "img_in.proj.weight": (3072, 16, 1, 2, 2),
        "final_layer.linear.weight": (64, 3072),
    },
    spellings=BOTH_NORMS,
)
HUNYUAN_15 = HUNYUAN.but(
    hidden_size=2048,
    num_heads=16,
    in_channels=65,
    out_channels=32,
    patch_size=[1, 1, 1],
    context_in_dim=3584,
    depth_single_blocks=0,
    vec_in_dim=None,
    guidance_embed=False,
    byt5=True,
    use_cond_type_embedding=True,
)
COSMOS1 = Seed(
    "cosmos1",
    clues={
        "blocks.block0.blocks.0.block.attn.to_q.0.weight": (4096, 4096),
        "x_embedder.proj.1.weight": (4096, 68),
    },
    spellings={"": replacing(("", "net."))},
)
COSMOS = Seed(
    "cosmos",
    clues={"blocks.0.mlp.layer1.weight": (8192, 2048), "x_embedder.proj.1.weight": (2048, 68)},
    spellings=COSMOS1.spellings,
)
LUMINA_CLUES: Shapes = {"noise_refiner.0.attention.k_norm.weight": (128,)}
Z_IMAGE = Seed(
    "z-image",
    {"n_layers": DEPTH},
    LUMINA_CLUES | {"cap_embedder.1.weight": (3840, 2560), "cap_pad_token": (1, 3840)},
)
WAN = Seed("wan", {"dim": 5120, "ffn_dim": 13824, "num_heads": 40, "num_layers": DEPTH})
WAN_WHOLE = WAN.but(num_layers=40)
PIXART = Seed("pixart", {"depth": DEPTH})
HUNYUAN_3D = Seed("hunyuan3d", {"depth": DEPTH, "depth_single_blocks": DEPTH}, spellings=BOTH_NORMS)
KANDINSKY = Seed("kandinsky5", {"num_visual_blocks": DEPTH})
COGVIDEOX = Seed("cogvideox", {"num_layers": DEPTH})
SAM3 = Seed(
    "sam3",
    spellings={
        "": unchanged,
        "reference names": fusing(r"^(detector\..*)\.[qkv]_proj\.", r"\1.in_proj_", 3),
    },
)
LAYERS = {"num_layers": DEPTH}

# By the name of the class. A word in brackets marks another model that the same class runs.
SEEDS = {
    "SD15": SD1.used_as(Use("SD 1.x", beside={CLIP_TABLE: (49408, 768)})),
    "SD15_instructpix2pix": SD1,
    "SD20": SD1.used_as(Use("SD 2.x", beside={CLIP_TABLE: (49408, 1024)})),
    "SD21UnclipL": UNCLIP,
    "SD21UnclipH": UNCLIP,
    "LotusD": UNCLIP.but(context_dim=1024),
    "SD_X4Upscaler": unet("sd1", [0, 1, 1, 1], 1, channel_mult=[1, 2, 2, 4]),
    "Stable_Zero123": replace(
        SD1,
        family="zero123",
        beside={"cc_projection.weight": (768, 772), "cc_projection.bias": (768,)},
        spellings={
            "": unchanged,
            "whole checkpoint": whole_checkpoint(
                "model.diffusion_model.", "cc_projection.", "first_stage_model."
            ),
        },
    ),
    "SDXL": SDXL.used_as(WITH_TWO_CLIPS),
    "SDXL_instructpix2pix": SDXL,
    "SDXLRefiner": unet("sdxl", [0, 4, 4, 0], 4, num_classes="sequential"),
    "SSD1B": unet("sdxl", [0, 2, 4], -1, num_classes="sequential"),
    "Segmind_Vega": unet("sdxl", [0, 1, 2], -1, num_classes="sequential"),
    "KOALA_700M": unet("sdxl", [0, 2, 5], -2, blocks=1, num_classes="sequential"),
    "KOALA_1B": unet("sdxl", [0, 2, 6], 6, blocks=1, num_classes="sequential"),
    "SVD_img2vid": SVD,
    "SV3D_u": SVD,
    "SV3D_p": SVD,
    "Stable_Cascade_C": CASCADE,
    "Stable_Cascade_B": CASCADE,
    "SD3": Seed(
        "sd3",
        {"x_block_self_attn_layers": list(range(13))},
        {
            "joint_blocks.0.context_block.attn.qkv.weight": (4608, 1536),
            "joint_blocks.0.context_block.attn.ln_q.weight": (64,),
            "x_embedder.proj.weight": (1536, 16, 2, 2),
            "y_embedder.mlp.0.weight": (1536, 2048),
            "context_embedder.weight": (1536, 4096),
            "pos_embed": (1, 384 * 384, 1536),
        },
        sdcpp=Use("SD3"),
    ),
    "StableAudio": STABLE_AUDIO,
    "StableAudio3": replace(
        STABLE_AUDIO.but(
            timestep_features_type="expo",
            global_cond_type="adaLN",
            global_cond_dim=768,
            project_cond_tokens=True,
            num_memory_tokens=64,
            local_add_cond_dim=257,
            norm_type="rms_norm",
            attn_kwargs={"qk_norm": "rms", "differential": True},
        ),
        beside=seconds("total", learned=False)
        | {"conditioner.conditioners.prompt.padding_embedding": (768,)},
    ),
    "AuraFlow": Seed("auraflow", {"n_double_layers": DEPTH, "n_layers": 2 * DEPTH}),
    "PixArtAlpha": PIXART,
    "PixArtSigma": PIXART.but(micro_condition=False),
    "HunyuanDiT": Seed("hunyuan-dit", {"depth": 6}),
    "HunyuanDiT1": Seed(
        "hunyuan-dit", {"depth": 6, "size_cond": True, "use_style_cond": True, "hidden_size": 1408}
    ),
    "Flux": FLUX,
    "FluxInpaint": FLUX,
    "FluxSchnell": FLUX,
    "FluxSchnell (Ovis)": replace(
        FLUX.but(yak_mlp=True, txt_norm=True, context_in_dim=2048, vec_in_dim=None),
        family="ovis",
        sdcpp=Use("Ovis"),
    ),
    "LongCatImage": replace(
        FLUX, family="longcat", sdcpp=Use("Longcat"), spellings={"": unchanged}
    ),
    "Flux2": replace(
        FLUX,
        family="flux2",
        clues=FLUX_CLUES
        | {
            "double_stream_modulation_img.lin.weight": (24576, 4096),
            "img_in.weight": (4096, 128),
            "txt_in.weight": (4096, 12288),
        },
    ),
    "Chroma": replace(FLUX, family="chroma", clues=CHROMA_CLUES),
    "ChromaRadiance": replace(
        FLUX,
        family="chroma",
        sdcpp=Use("Chroma Radiance"),
        clues=CHROMA_CLUES
        | {
            "nerf_blocks.0.norm.weight": (64,),
            "nerf_final_layer_conv.norm.weight": (64,),
            "img_in_patch.weight": (3072, 3, 16, 16),
        },
    ),
    "GenmoMochi": Seed("mochi", clues={"t5_yproj.weight": (1536, 4096)}),
    "LTXV": Seed("ltxv", LAYERS),
    "LTXAV": Seed("ltx2", LAYERS, declared=LAYERS, sdcpp=Use("LTXAV")),
    "MiniMaxH3": Seed("minimax-h3", LAYERS, sdcpp=Use("MiniMax-H3")),
    "HunyuanVideo": HUNYUAN,
    "HunyuanVideoI2V": HUNYUAN,
    "HunyuanVideoSkyreelsI2V": HUNYUAN,
    "HunyuanImage21": HUNYUAN.but(patch_size=[1, 1], axes_dim=[64, 64], byt5=True, meanflow=True),
    "HunyuanImage21Refiner": HUNYUAN,
    "HunyuanVideo15": HUNYUAN_15.used_as(Use("Hunyuan Video")),
    "HunyuanVideo15_SR_Distilled": HUNYUAN_15.but(meanflow=True),
    "CosmosT2V": COSMOS1,
    "CosmosI2V": COSMOS1,
    "CosmosT2IPredict2": COSMOS,
    "CosmosI2VPredict2": COSMOS,
    "Anima": replace(COSMOS, family="anima", sdcpp=Use("Anima")),
    "Lumina2": Seed(
        "lumina2", {"n_layers": DEPTH}, LUMINA_CLUES | {"cap_embedder.1.weight": (2304, 2304)}
    ),
    "ZImage": Z_IMAGE.used_as(Use("Z-Image")),
    "ZImagePixelSpace": Z_IMAGE.but(patch_size=32, in_channels=3, decoder_in_channels=3072),
    "PixelDiTT2I": Seed("pixeldit", spellings={"": pixeldit_under("core.")}),
    "PiD": Seed("pid", spellings={"": pixeldit_under("net.")}, sdcpp=Use("PiD")),
    "WAN21_T2V": WAN_WHOLE.used_as(Use("Wan 2.x")),
    "WAN21_CausalAR_T2V": replace(WAN, declared={"causal_ar": True}),
    "WAN21_I2V": WAN_WHOLE.used_as(Use("Wan 2.x")),
    "WAN21_I2V (first and last frame)": WAN.but(flf_pos_embed_token_number=514),
    "WAN21_FunControl2V": WAN.but(in_dim_ref_conv=16),
    "WAN21_Camera": WAN,
    "WAN22_Camera": WAN,
    "WAN21_Vace": replace(WAN_WHOLE.but(vace_layers=8, vace_in_dim=96), sdcpp=Use("Wan 2.x")),
    "WAN21_HuMo": WAN,
    "WAN22_S2V": WAN,
    "WAN22_Animate": WAN.but(num_layers=5),
    "WAN_Animate2": replace(WAN, declared={"model_type": "animate2"}),
    "WAN22_T2V": replace(
        WAN.but(dim=3072, ffn_dim=14336, num_heads=24, num_layers=30, in_dim=48),
        sdcpp=Use("Wan 2.2 TI2V"),
    ),
    "WAN21_FlowRVS": replace(WAN, declared={"model_type": "flow_rvs"}),
    "WAN21_SCAIL": WAN,
    "WAN21_SCAIL2": WAN,
    "WAN22_WanDancer": replace(
        WAN,
        spellings={
            "": unchanged,
            "reference names": fusing(r"^(music_encoder.*)\.[qkv]_proj\.", r"\1.in_proj_", 3),
        },
    ),
    "Hunyuan3Dv2": HUNYUAN_3D,
    "Hunyuan3Dv2mini": HUNYUAN_3D,
    "Hunyuan3Dv2_1": Seed("hunyuan3d-2.1", {"guidance_cond_proj_dim": None}),
    "TripoSplat": Seed("triposplat"),
    "HiDream": Seed("hidream", clues={"caption_projection.0.linear.weight": (2560, 4096)}),
    "HiDreamO1": Seed(
        "hidream-o1",
        spellings={"": unchanged, "reference names": replacing(("", "model."))},
        sdcpp=Use("HiDream O1", "--model"),
    ),
    "SeedVR2": Seed("seedvr2", clues={"blocks.31.mlp.all.proj_in_gate.weight": (6912, 2560)}),
    "ACEStep": Seed("ace-step-1", clues={"genre_embedder.weight": (2560, 768)}),
    "ACEStep15": Seed("ace-step-1.5", {"num_dit_layers": DEPTH}, options=("--runtime", "comfyui")),
    "Omnigen2": Seed(
        "omnigen2", clues={"time_caption_embed.timestep_embedder.linear_1.bias": (1,)}
    ),
    "Boogu": Seed("boogu", LAYERS | {"num_double_stream_layers": DEPTH}, sdcpp=Use("Boogu")),
    "Ideogram4": Seed("ideogram4", LAYERS, sdcpp=Use("Ideogram 4")),
    "Krea2": Seed("krea2", {"layers": DEPTH}, sdcpp=Use("Krea2")),
    "Lens": Seed("lens", LAYERS, sdcpp=Use("Lens")),
    "MageFlow": Seed("mage-flow", sdcpp=Use("Mage Flow")),
    "QwenImage": Seed("qwen-image", LAYERS, sdcpp=Use("Qwen Image")),
    "QwenImage (Layered)": Seed(
        "qwen-image", LAYERS | {"use_additional_t_cond": True}, sdcpp=Use("Qwen Image Layered")
    ),
    "JoyImage": Seed("joyimage", LAYERS),
    "Kandinsky5": KANDINSKY,
    "Kandinsky5Image": KANDINSKY.but(axes_dims=(32, 48, 48)),
    "ErnieImage": Seed("ernie-image", sdcpp=Use("Ernie")),
    "CogVideoX_T2V": COGVIDEOX,
    "CogVideoX_I2V": COGVIDEOX.but(use_learned_positional_embeddings=True),
    "CogVideoX_Inpaint": COGVIDEOX.but(patch_size_t=2, ofs_embed_dim=512),
    "RT_DETR_v4": Seed("rt-detr"),
    "DepthAnything3": Seed("depth-anything-3"),
    "SAM3": SAM3,
    "SAM31": SAM3,
}
