"""Small random models of diffusers' classes, and how diffusers and ComfyUI each run them."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import diffusers
import torch
from einops import rearrange

WIDTH = 256  # the narrowest that K-quants fit
TOKENS = 6
SIDE = 4  # of the latent, in patches
STEP = torch.tensor([0.5])
GUIDANCE = torch.tensor([2.0])
MASK = torch.ones(1, TOKENS, dtype=torch.int64)

Forward = Callable[[Any], torch.Tensor]


@dataclass(frozen=True)
class Case:
    name: str
    model_class: str
    config: dict[str, Any]
    in_diffusers: Forward
    in_comfyui: Forward
    comfyui_class: str
    # Published sizes that a loader has built in, with this model's in their place.
    diffusers_sizes: dict[int, int] = field(default_factory=dict)
    comfyui_sizes: dict[str, Any] = field(default_factory=dict)
    prefix: str = ""  # of the names in the publisher's single file


def noise(*shape: int) -> torch.Tensor:
    """The same values for the same shape."""
    return torch.randn(shape, generator=torch.Generator().manual_seed(sum(shape)))


def text(width: int = WIDTH) -> torch.Tensor:
    return noise(1, TOKENS, width)


def image(channels: int = 16, side: int = 2 * SIDE) -> torch.Tensor:
    return noise(1, channels, side, side)


def video(channels: int = 16, frames: int = 2) -> torch.Tensor:
    return noise(1, channels, frames, 2 * SIDE, 2 * SIDE)


def is_computed(name: str) -> bool:
    """Wan Animate's blur filters are constants that both runtimes compute."""
    return name.startswith("motion_encoder.") and name.endswith(".kernel")


def random_values(name: str, shape: torch.Size) -> torch.Tensor:
    values = torch.randn(shape)
    if len(shape) == 1:
        return 0.1 * values if name.endswith("bias") else 1 + 0.3 * values
    if name.startswith("motion_encoder."):  # its layers scale their own weights
        return values
    return values * shape[1:].numel() ** -0.5 if name.endswith(".weight") else 0.3 * values


def build(case: Case) -> Any:
    """A model that computes in F32 on values that BF16 holds. No two of its tensors are alike, so
    any that change places change the output."""
    torch.manual_seed(0)
    model = getattr(diffusers, case.model_class)(**case.config).eval()
    for name, tensor in model.state_dict().items():
        tensor.copy_(random_values(name, tensor.shape).bfloat16())
    return model


def wan(name: str, model_class: str, comfyui_class: str, **extra: Any) -> Case:
    config = dict(num_attention_heads=2, text_dim=WIDTH, ffn_dim=512, num_layers=2) | extra
    latent = video(config.get("in_channels", 16))
    # diffusers takes the last 512 tokens for text, and ComfyUI the first 257 for an image.
    prompt = noise(1, 512 if "image_dim" in config else TOKENS, WIDTH)
    ours: dict[str, Any] = {}
    theirs: dict[str, Any] = {}
    if "image_dim" in config:
        pictures = noise(2 if "pos_embed_seq_len" in config else 1, 257, 1280)
        ours["encoder_hidden_states_image"] = pictures
        theirs["clip_fea"] = pictures.reshape(1, -1, 1280)
    if "vace_layers" in config:
        ours["control_hidden_states"] = video(96)
        theirs |= dict(vace_context=video(96)[None], vace_strength=[1.0])
    if "latent_channels" in config:
        pose, face = video(frames=1), noise(1, 3, 1, 512, 512)
        ours |= dict(pose_hidden_states=pose, face_pixel_values=face)
        theirs |= dict(pose_latents=pose, face_pixel_values=face)
    return Case(
        name,
        model_class,
        config,
        lambda model: model(latent, 1000 * STEP, prompt, **ours)[0],
        lambda model: model(latent, 1000 * STEP, prompt, **theirs),
        comfyui_class,
        comfyui_sizes={"text_dim": WIDTH},
    )


def pack(latent: torch.Tensor, patch: int = 2) -> torch.Tensor:
    """Cuts a latent into tokens, which a pipeline does in diffusers and the model in ComfyUI."""
    return rearrange(latent, "b c (h p) (w q) -> b (h w) (c p q)", p=patch, q=patch)


def unpack(tokens: torch.Tensor, patch: int = 2) -> torch.Tensor:
    return rearrange(tokens, "b (h w) (c p q) -> b c (h p) (w q)", h=SIDE, p=patch, q=patch)


def positions(axes: int = 3, text_axes: tuple[int, ...] = ()) -> torch.Tensor:
    """Those of the prompt's tokens, which count up along `text_axes`, then those of the patches."""
    ids = torch.zeros(TOKENS + SIDE * SIDE, axes)
    ids[:TOKENS, text_axes] = torch.arange(TOKENS).float()[:, None]
    ids[TOKENS:, 1:3] = torch.cartesian_prod(torch.arange(SIDE), torch.arange(SIDE))
    return ids


def run_flux(model: Any, ids: torch.Tensor, patch: int = 2, **more: Any) -> torch.Tensor:
    tokens = pack(image(model.config.in_channels // patch**2, patch * SIDE), patch)
    prompt = text(model.config.joint_attention_dim)
    more |= dict(timestep=STEP, txt_ids=ids[:TOKENS], img_ids=ids[TOKENS:])
    return unpack(model(tokens, prompt, **more)[0], patch)


def run_ideogram(model: Any) -> torch.Tensor:
    """The prompt and the patches share one sequence, in which 3 marks text and 2 the image."""
    pad = torch.nn.functional.pad
    tokens = rearrange(image(128, SIDE), "b (c p) h w -> b (h w) (p c)", p=4)
    ids = positions(text_axes=(0, 1, 2)).long()
    ids[TOKENS:] += 1 << 16
    kinds = torch.tensor([[3] * TOKENS + [2] * SIDE**2])
    tokens, prompt = pad(tokens, (0, 0, TOKENS, 0)), pad(text(), (0, 0, 0, SIDE**2))
    output = model(tokens, 1 - STEP, prompt, ids[None], torch.ones_like(kinds), kinds)[0]
    return rearrange(output[:, TOKENS:], "b (h w) (p c) -> b (c p) h w", h=SIDE, p=4)


def run_chroma(model: Any) -> torch.Tensor:
    # ComfyUI always computes the published model's 344 modulations, and takes the last two.
    model.time_text_embed = type(model.time_text_embed)(num_channels=16, out_dim=344)
    return run_flux(model, positions())


def run_ltx(model: Any) -> torch.Tensor:
    sizes = dict(num_frames=2, height=2 * SIDE, width=2 * SIDE)
    tokens = rearrange(video(128), "b c f h w -> b (f h w) c")
    output = model(
        tokens, text(), 1000 * STEP, MASK, rope_interpolation_scale=(8 / 25, 32, 32), **sizes
    )[0]
    return rearrange(output, "b (f h w) c -> b c f h w", f=2, h=2 * SIDE)


def unet(name: str, comfyui_class: str, attention: list[bool], **extra: Any) -> Case:
    kinds = ["CrossAttn" if has else "" for has in attention]
    config = dict(
        block_out_channels=[32, *[64] * (len(kinds) - 1)],
        down_block_types=[f"{kind}DownBlock2D" for kind in kinds],
        up_block_types=[f"{kind}UpBlock2D" for kind in reversed(kinds)],
        cross_attention_dim=WIDTH,
        attention_head_dim=2,  # diffusers' name for the number of heads
    )
    pooled, sizes = noise(1, 64), torch.zeros(1, 1)
    # SDXL appends the cosines and sines of the picture's sizes to the pooled prompt.
    vector = torch.cat([pooled, torch.ones(1, 16), torch.zeros(1, 16)], dim=1)
    conditioned = "addition_embed_type" in extra
    added = dict(text_embeds=pooled, time_ids=sizes)
    return Case(
        name,
        "UNet2DConditionModel",
        config | extra,
        lambda model: model(image(4, 16), 1000 * STEP, text(), added_cond_kwargs=added)[0],
        lambda model: model(image(4, 16), 1000 * STEP, text(), vector if conditioned else None),
        comfyui_class,
        comfyui_sizes={"num_heads": 2, "num_head_channels": -1},
        prefix="model.diffusion_model.",
    )


TWO_STACKS = dict(num_attention_heads=2, num_layers=2, num_single_layers=2)
FLUX_LIKE = TWO_STACKS | dict(joint_attention_dim=WIDTH)
IDEOGRAM = dict(num_attention_heads=2, intermediate_size=WIDTH, llm_features_dim=WIDTH)
MEAN_FLOW = {"sigmas": STEP, "sample_sigmas": torch.tensor([0.5, 0.25])}
IMAGE_TO_VIDEO: dict[str, Any] = dict(in_channels=36, image_dim=1280, added_kv_proj_dim=WIDTH)

CASES = [
    wan("wan", "WanTransformer3DModel", "WAN21_T2V"),
    wan("wan-i2v", "WanTransformer3DModel", "WAN21_I2V", **IMAGE_TO_VIDEO),
    wan("wan-flf2v", "WanTransformer3DModel", "WAN21_I2V", **IMAGE_TO_VIDEO, pos_embed_seq_len=514),
    wan("wan-vace", "WanVACETransformer3DModel", "WAN21_Vace", vace_layers=[0, 1]),
    wan(
        "wan-animate",
        "WanAnimateTransformer3DModel",
        "WAN22_Animate",
        **IMAGE_TO_VIDEO,
        latent_channels=16,
        num_layers=5,
    ),
    Case(
        "hunyuan-video",
        "HunyuanVideoTransformer3DModel",
        TWO_STACKS | dict(text_embed_dim=WIDTH),
        lambda model: model(video(), 1000 * STEP, text(), MASK, noise(1, 768), 1000 * GUIDANCE)[0],
        lambda model: model(video(), 1000 * STEP, text(), noise(1, 768), guidance=GUIDANCE),
        "HunyuanVideo",
        diffusers_sizes={3072: WIDTH},
    ),
    Case(
        "hunyuan-video-1.5",
        "HunyuanVideo15Transformer3DModel",
        dict(num_attention_heads=2, num_layers=2, text_embed_dim=WIDTH, use_meanflow=True),
        lambda model: model(
            video(65), 1000 * STEP, text(), MASK, 500 * STEP, text(1472), MASK, text(1152)
        )[0],
        lambda model: model(
            video(65),
            1000 * STEP,
            text(),
            txt_byt5=text(1472),
            clip_fea=text(1152),
            transformer_options=MEAN_FLOW,
        ),
        "HunyuanVideo15",
    ),
    Case(
        "hunyuan-image",
        "HunyuanImageTransformer2DModel",
        TWO_STACKS
        | dict(text_embed_dim=WIDTH, text_embed_2_dim=1472, guidance_embeds=True)
        | dict(use_meanflow=True),
        lambda model: model(
            image(64), 1000 * STEP, text(), MASK, 500 * STEP, text(1472), MASK, 1000 * GUIDANCE
        )[0],
        lambda model: model(
            image(64),
            1000 * STEP,
            text(),
            txt_byt5=text(1472),
            guidance=GUIDANCE,
            transformer_options=MEAN_FLOW,
        ),
        "HunyuanImage21",
    ),
    Case(
        "ltxv",
        "LTXVideoTransformer3DModel",
        dict(attention_head_dim=8, cross_attention_dim=WIDTH, num_layers=2, caption_channels=WIDTH),
        run_ltx,
        lambda model: model(video(128), STEP, text(), None),
        "LTXV",
        comfyui_sizes={"caption_channels": WIDTH},
        prefix="model.diffusion_model.",
    ),
    Case(
        "flux1",
        "FluxTransformer2DModel",
        FLUX_LIKE | dict(guidance_embeds=True),
        lambda model: run_flux(
            model, positions(), pooled_projections=noise(1, 768), guidance=GUIDANCE
        ),
        lambda model: model(image(), STEP, text(), noise(1, 768), GUIDANCE),
        "Flux",
        diffusers_sizes={3072: WIDTH},
    ),
    Case(
        "flux2",
        "Flux2Transformer2DModel",
        FLUX_LIKE,
        lambda model: run_flux(model, positions(4, (3,)), patch=1, guidance=GUIDANCE),
        lambda model: model(image(128, SIDE), STEP, text(), None, GUIDANCE),
        "Flux2",
    ),
    Case(
        "chroma",
        "ChromaTransformer2DModel",
        FLUX_LIKE | dict(approximator_hidden_dim=WIDTH),
        run_chroma,
        lambda model: model(image(), STEP, text(), 0 * GUIDANCE),
        "Chroma",
        diffusers_sizes={3072: WIDTH},
        comfyui_sizes={"out_dim": WIDTH, "hidden_dim": WIDTH},
    ),
    Case(
        "longcat-image",
        "LongCatImageTransformer2DModel",
        TWO_STACKS,
        lambda model: run_flux(model, positions(text_axes=(1, 2))),
        lambda model: model(image(), STEP, text(3584)),
        "LongCatImage",
    ),
    Case(
        "sd3",
        "SD3Transformer2DModel",
        dict(num_layers=4, num_attention_heads=4, caption_projection_dim=WIDTH)
        | dict(joint_attention_dim=WIDTH, pooled_projection_dim=WIDTH, pos_embed_max_size=8)
        | dict(dual_attention_layers=(0,), qk_norm="rms_norm"),
        lambda model: model(image(), text(), noise(1, WIDTH), 1000 * STEP)[0],
        lambda model: model(image(), 1000 * STEP, text(), noise(1, WIDTH)),
        "SD3",
        prefix="model.diffusion_model.",
    ),
    Case(
        "auraflow",
        "AuraFlowTransformer2DModel",
        dict(num_mmdit_layers=2, num_single_dit_layers=2, num_attention_heads=2)
        | dict(attention_head_dim=128, caption_projection_dim=WIDTH, pos_embed_max_size=64),
        lambda model: model(image(4), text(2048), STEP)[0],
        lambda model: model(image(4), STEP, text(2048)),
        "AuraFlow",
        comfyui_sizes={"dim": WIDTH, "global_conddim": WIDTH, "n_heads": 2},
    ),
    Case(
        "lumina2",
        "Lumina2Transformer2DModel",
        dict(hidden_size=768, num_layers=2, num_attention_heads=8, num_kv_heads=2)
        | dict(cap_feat_dim=WIDTH, ffn_dim_multiplier=0.25),
        lambda model: model(image(), 1 - STEP, text(), MASK.bool())[0],
        lambda model: -model(image(), STEP, text(), TOKENS),
        "Lumina2",
        diffusers_sizes={2304: 768, 768: 192},
        comfyui_sizes=dict(n_heads=8, n_kv_heads=2, ffn_dim_multiplier=1.0, rope_theta=10000.0)
        | dict(axes_dims=[32, 32, 32], axes_lens=[300, 512, 512]),
    ),
    Case(
        "z-image",
        "ZImageTransformer2DModel",
        dict(dim=768, n_layers=1, n_heads=6, n_kv_heads=6, cap_feat_dim=WIDTH),
        lambda model: model([image()[0, :, None]], 1 - STEP, [text()[0]])[0][0][None, :, 0],
        lambda model: -model(image(), STEP, text(), TOKENS),
        "Lumina2",
        comfyui_sizes=dict(n_heads=6, n_kv_heads=6, ffn_dim_multiplier=8 / 3, rope_theta=256.0)
        | dict(axes_dims=[32, 48, 48], axes_lens=[1536, 512, 512], pad_tokens_multiple=32)
        | dict(z_image_modulation=True, time_scale=1000.0),
    ),
    Case(
        "qwen-image",
        "QwenImageTransformer2DModel",
        dict(num_layers=2, num_attention_heads=2, joint_attention_dim=WIDTH),
        lambda model: unpack(
            model(pack(image()), text(), timestep=STEP, img_shapes=[[(1, SIDE, SIDE)]])[0]
        ),
        lambda model: model(image()[:, :, None], STEP, text())[:, :, 0],
        "QwenImage",
        comfyui_sizes={"num_attention_heads": 2, "joint_attention_dim": WIDTH},
    ),
    Case(
        "krea2",
        "Krea2Transformer2DModel",
        dict(num_layers=2, num_attention_heads=2, num_key_value_heads=1, intermediate_size=768)
        | dict(text_hidden_dim=WIDTH, text_num_attention_heads=2, text_num_key_value_heads=2)
        | dict(text_intermediate_size=768),
        lambda model: unpack(
            model(pack(image()), text(12 * WIDTH).view(1, TOKENS, 12, WIDTH), STEP, positions())[0]
        ),
        lambda model: model(image(), STEP, text(12 * WIDTH)),
        "Krea2",
        comfyui_sizes={"txtheads": 2, "txtkvheads": 2},
    ),
    Case(
        "ideogram4",
        "Ideogram4Transformer2DModel",
        dict(num_layers=2, **IDEOGRAM),
        run_ideogram,
        lambda model: -model(image(128, SIDE), STEP, text()),
        "Ideogram4",
        comfyui_sizes=IDEOGRAM,
    ),
    unet("sd1", "SD15", [True, True, True, False]),
    unet("sd1-distilled", "SD15", [True, True, True], layers_per_block=1, mid_block_type=None),
    unet(
        "sdxl",
        "SDXL",
        [False, True, True],
        transformer_layers_per_block=[1, 2, 3],
        use_linear_projection=True,
        addition_embed_type="text_time",
        addition_time_embed_dim=32,
        projection_class_embeddings_input_dim=96,
    ),
]
