"""The models that are put to the real loaders, and how far each may be cut down.

A case keeps the tensor names of a published model. It is made shallower and narrower only where
the runtimes work out that size from the tensors, since they have the other sizes built in.
"""

import argparse
import traceback
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

# The largest relative RMS error of a forward pass against one from the source. The Q8_0 figure is
# the sharp test: a tensor that is misplaced or permuted gives its error whatever the type.
TOLERANCES = {"Q8_0": 0.04, "Q4_K_M": 0.25}

PROMPT = "a red fox sleeping on a stack of old books, morning light"


@dataclass(frozen=True)
class Case:
    name: str
    manifest: str
    # Blocks kept of each stack, by the end of the stack's name.
    depths: Mapping[str, int] = field(default_factory=dict)
    # Every extent that is a multiple of a key shrinks in the ratio of its value to that key.
    widths: Mapping[int, int] = field(default_factory=dict)
    # The tokenizer tensor that ComfyUI's release of this encoder carries.
    tokenizer: str | None = None
    # The mean of a norm's weights. Some models add 1 to them as they run.
    gain: float = 1.0
    # The JSON that the source holds under the metadata key `config`.
    config: Mapping[str, object] | None = None
    # Options for convert_to_quant, if the source is quantized.
    quantizer: Mapping[str, object] | None = None

    # For a denoiser in ComfyUI: the width of the text embedding and of the pooled one.
    context: int = 0
    pooled: int = 768
    # Block counts that ComfyUI has built in for this denoiser, and that the check replaces.
    counts: Mapping[str, object] = field(default_factory=dict)
    # For a text encoder in ComfyUI: the `type` of the loader node.
    clip_type: str | None = None

    # The option that hands the file to stable-diffusion.cpp, if that can run the cut model.
    option: str | None = "--diffusion-model"
    # The cases that stable-diffusion.cpp needs beside this one.
    companions: tuple[str, ...] = ()
    # How the names start of the tensors that are in the file for ComfyUI alone.
    spare: tuple[str, ...] = ()
    # Whether the companions are enough to make a picture. If not, the model is only loaded.
    draws: bool = False
    # The case whose source gives the expected picture, if this one's source can't.
    twin: str | None = None

    def source(self, folder: Path) -> Path:
        return folder / f"{self.name}.safetensors"

    def gguf(self, folder: Path, type_name: str) -> Path:
        return folder / f"{self.name}-{type_name}.gguf"


FLUX_DEPTHS = {"double_blocks": 2, "single_blocks": 2}
CONVROT = {"int8": True, "scaling_mode": "row", "convrot": True, "convrot_group_size": 256}
LTX2_CONFIG = {
    "apply_gated_attention": True,
    "cross_attention_adaln": True,
    "caption_proj_before_connector": True,
    "caption_projection_first_linear": False,
    "connector_apply_gated_attention": True,
    "connector_num_layers": 1,
    "connector_num_attention_heads": 32,
    "audio_connector_attention_head_dim": 64,
}

FLUX = Case(
    "flux1",
    "flux1-dev",
    FLUX_DEPTHS,
    {3072: 512},
    context=4096,
    companions=("clip-l", "flux-vae"),
    draws=True,
)
Z_IMAGE = Case(
    "z-image",
    "z-image-turbo",
    {"layers": 1},
    context=2560,
    companions=("qwen3", "flux-vae"),
    draws=True,
)
KREA2 = Case(
    "krea2", "krea2", {"blocks": 2}, {6144: 1024, 1536: 256, 16384: 2816}, gain=0.0, context=30720
)

DENOISERS = [
    FLUX,
    replace(FLUX, name="flux1-convrot", quantizer=CONVROT, twin="flux1"),
    replace(FLUX, name="flux1-fp8", quantizer={}, twin="flux1"),
    replace(
        FLUX,
        name="flux1-diffusers",
        manifest="flux1-dev-diffusers",
        depths={"transformer_blocks": 2, "single_transformer_blocks": 2},
        draws=False,
    ),
    Case("chroma", "chroma", {"double_blocks": 1, "single_blocks": 1}, context=4096),
    Case("flux2", "flux2-dev", {"double_blocks": 2}, {6144: 256}, context=15360),
    Case("flux2-klein", "flux2-klein-9b", FLUX_DEPTHS, {4096: 512}, context=1536),
    Case(
        "sd3",
        "sd3.5-medium",
        context=4096,
        pooled=2048,
        option="--model",
        companions=("clip-l",),
        draws=True,
    ),
    Case(
        "sd3-diffusers",
        "sd3.5-medium-diffusers",
        {"transformer_blocks": 8},
        {1536: 512},
        context=4096,
        pooled=2048,
        option=None,
    ),
    Z_IMAGE,
    replace(Z_IMAGE, name="z-image-diffusers", manifest="z-image-diffusers", draws=False),
    Case("lumina2", "lumina2", {"layers": 1}, context=2304, option=None),
    Case(
        "qwen-image",
        "qwen-image",
        {"transformer_blocks": 1},
        context=3584,
        companions=("qwen2.5-vl", "wan-vae"),
        draws=True,
    ),
    Case("mage-flow", "mage-flow", {"transformer_blocks": 1}, context=2560, option=None),
    KREA2,
    replace(KREA2, name="krea2-convrot", quantizer=CONVROT),
    Case("wan", "wan2.1-t2v-1.3b", context=4096, companions=("umt5", "wan-vae"), draws=True),
    Case(
        "wan-i2v",
        "wan2.1-i2v-14b",
        {"blocks": 2},
        {5120: 512, 13824: 1536},
        context=4096,
        option=None,
    ),
    Case(
        "hunyuan-video", "hunyuan-video-comfy", FLUX_DEPTHS, {3072: 512}, context=4096, option=None
    ),
    Case("hunyuan-video-1.5", "hunyuan-video-1.5", {"double_blocks": 1}, context=3584),
    Case("ltxv", "ltxv-2b", {"transformer_blocks": 1}, context=4096, option=None),
    Case(
        "ltx2",
        "ltx-2.3",
        {"transformer_blocks": 1, "transformer_1d_blocks": 1},
        config={"transformer": LTX2_CONFIG},
        context=6144,
    ),
    Case(
        "cosmos",
        "cosmos-predict2-2b",
        {"blocks": 2},
        context=1024,
        counts={"num_blocks": 2},
        option=None,
    ),
    Case("anima", "anima", {"net.blocks": 3}, context=1024, counts={"num_blocks": 3}),
    Case(
        "auraflow",
        "auraflow-0.3",
        {"double_layers": 1, "single_layers": 1},
        context=2048,
        option=None,
    ),
    Case("ernie-image", "ernie-image", {"layers": 1}, context=3072, counts={"num_layers": 1}),
    Case(
        "hidream",
        "hidream-i1",
        {"double_stream_blocks": 1, "single_stream_blocks": 1, "caption_projection": 3},
        context=4096,
        pooled=2048,
        counts={"num_layers": 1, "num_single_layers": 1, "llama_layers": [0, 1]},
        option=None,
    ),
    Case("sd1", "sd1.5", context=768, option="--model", draws=True),
    Case("sdxl", "sdxl", context=2048, pooled=1280, option="--model", draws=True),
]

T5_DEPTHS = {"block": 2}
LLM_DEPTHS = {"model.layers": 3}

TEXT_ENCODERS = [
    Case(
        "clip-l",
        "clip-l",
        clip_type="stable_diffusion",
        option="--clip_l",
        companions=("flux1", "flux-vae"),
        draws=True,
    ),
    Case(
        "t5",
        "t5-xxl",
        T5_DEPTHS,
        clip_type="ltxv",
        option="--t5xxl",
        companions=("flux1", "flux-vae"),
        draws=True,
    ),
    Case(
        "umt5",
        "umt5-xxl",
        T5_DEPTHS,
        tokenizer="spiece_model",
        clip_type="wan",
        option="--t5xxl",
        companions=("wan", "wan-vae"),
        draws=True,
    ),
    Case(
        "qwen3",
        "qwen3-4b",
        LLM_DEPTHS,
        {9728: 2048},
        clip_type="lumina2",
        option="--llm",
        companions=("z-image", "flux-vae"),
        draws=True,
    ),
    Case(
        "qwen2.5-vl",
        "qwen2.5-vl-7b",
        {"model.layers": 1},
        {18944: 2048},
        clip_type="qwen_image",
        option="--llm",
        companions=("qwen-image", "wan-vae"),
        draws=True,
    ),
    Case(
        "mistral",
        "mistral-small-24b",
        LLM_DEPTHS,
        {32768: 2048},
        tokenizer="tekken_model",
        clip_type="flux2",
        option="--llm",
        companions=("flux2",),
    ),
    Case(
        "gemma2",
        "gemma2-2b",
        LLM_DEPTHS,
        {256000: 4096, 9216: 2048},
        gain=0.0,
        tokenizer="spiece_model",
        clip_type="lumina2",
        option=None,
    ),
    Case(
        "gemma3",
        "gemma3-12b",
        # stable-diffusion.cpp takes the depth from the longest stack, be it the vision tower's.
        {"layers": 3},
        {262208: 65536, 15360: 2048},
        gain=0.0,
        tokenizer="spiece_model",
        clip_type="ltxv",
        option="--llm",
        companions=("ltx2",),
        spare=("vision_model.", "multi_modal_projector."),
    ),
]

# These only complete a pipeline for stable-diffusion.cpp, and stay as safetensors.
VAES = [Case("flux-vae", "flux-vae", option="--vae"), Case("wan-vae", "wan2.1-vae", option="--vae")]

CONVERTED = DENOISERS + TEXT_ENCODERS
CASES = {case.name: case for case in CONVERTED + VAES}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, help="where the sources and GGUF files are kept")
    parser.add_argument("cases", nargs="*", metavar="case", help=f"default: {' '.join(CASES)}")


def chosen(parser: argparse.ArgumentParser, names: list[str]) -> list[Case]:
    for name in names:
        if name not in CASES:
            parser.error(f"no case is named {name}")
    return [CASES[name] for name in names or CASES]


@dataclass
class Outcome:
    """What a runtime made of one GGUF file."""

    type_name: str
    faults: list[str]
    # Relative RMS error against the source; None if the file was only loaded.
    error: float | None = None

    def report(self, case: Case) -> bool:
        """Prints a line and returns whether the file passed."""
        faults = list(self.faults)
        if self.error is not None and not self.error <= TOLERANCES[self.type_name]:
            faults.append(f"the error is not within {TOLERANCES[self.type_name]}")
        result = "loaded only" if self.error is None else f"error {self.error:.4f}"
        verdict = "FAILED" if faults else "ok"
        print(f"{case.name:18} {self.type_name:7} {result:13} {verdict}", flush=True)
        for fault in faults:
            print(f"    {fault[:600]}", flush=True)
        return not faults


def run_all(cases: list[Case], check: Callable[[Case], list[Outcome]]) -> int:
    """Checks every case, carrying on when a loader raises, and returns the exit status."""
    passed = True
    for case in cases:
        try:
            passed &= all([outcome.report(case) for outcome in check(case)])
        except Exception:
            print(f"{case.name:18} FAILED\n{traceback.format_exc(limit=-4)}", flush=True)
            passed = False
    return 0 if passed else 1
