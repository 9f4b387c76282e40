"""Loads a file with ComfyUI's detection: GGUF through ComfyUI-GGUF, and safetensors natively."""

import importlib
import importlib.util
import sys
from pathlib import Path
from typing import Any
from unittest import mock

import torch
from diffusers_models import Case, is_computed

# ComfyUI knows these by their published widths and depths, which a small model lacks.
KNOWN_BY_SIZE = {"SD15", "SDXL"}


class ComfyUI:
    def __init__(self, checkout: Path, extension: Path) -> None:
        sys.path.insert(0, str(checkout))
        options = importlib.import_module("comfy.cli_args").args
        options.cpu = options.fp32_unet = options.use_pytorch_cross_attention = True
        spec = importlib.util.spec_from_file_location("comfyui_gguf", extension / "__init__.py")
        if spec is None:
            sys.exit(f"{extension} is not a checkout of ComfyUI-GGUF")
        sys.modules[spec.name] = importlib.util.module_from_spec(spec)
        self.nodes = importlib.import_module("comfyui_gguf.nodes")

    def load(self, case: Case, path: Path) -> Any:
        """Returns the network. Raises an error if ComfyUI takes it for another model, or if a
        tensor is missing or unexpected, which ComfyUI only logs."""
        import comfy.ldm.lumina.model as lumina
        import comfy.model_detection
        import comfy.sd
        import comfy.supported_models
        import folder_paths

        choose = comfy.model_detection.model_config_from_unet_config
        fill = torch.nn.Module.load_state_dict
        embedder = lumina.TimestepEmbedder

        def embedder_as_published(width: int, **options: Any) -> Any:
            """ComfyUI narrows Z-Image's with the model, and diffusers does not."""
            return embedder(1024 if options.get("output_size") else width, **options)

        def choose_small(detected: dict[str, Any], *args: Any, **kwargs: Any) -> Any:
            if case.comfyui_class in KNOWN_BY_SIZE:
                chosen = getattr(comfy.supported_models, case.comfyui_class)(detected)
            else:
                chosen = choose(detected, *args, **kwargs)
            if type(chosen).__name__ != case.comfyui_class:
                raise ValueError(f"taken for {type(chosen).__name__}")
            chosen.unet_config |= case.comfyui_sizes
            return chosen

        def fill_exactly(*args: Any, **kwargs: Any) -> Any:
            result = fill(*args, **kwargs)
            missing = [name for name in result.missing_keys if not is_computed(name)]
            if missing or result.unexpected_keys:
                raise ValueError(f"missing {missing[:3]}, unexpected {result.unexpected_keys[:3]}")
            return result

        folder_paths.add_model_folder_path("diffusion_models", str(path.parent), is_default=True)
        with (
            mock.patch.object(comfy.model_detection, "model_config_from_unet_config", choose_small),
            mock.patch.object(lumina, "TimestepEmbedder", embedder_as_published),
            mock.patch.object(torch.nn.Module, "load_state_dict", fill_exactly),
        ):
            if path.suffix == ".safetensors":
                return comfy.sd.load_diffusion_model(str(path)).model.diffusion_model
            return self.nodes.UnetLoaderGGUF().load_unet(path.name)[0].model.diffusion_model
