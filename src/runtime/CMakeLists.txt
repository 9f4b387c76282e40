target_sources(togguf PRIVATE acestep.c comfyui.c diffusers.c pytorch.c sdcpp.c sets.c)
