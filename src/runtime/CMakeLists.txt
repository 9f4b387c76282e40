target_sources(togguf PRIVATE acestep.c comfyui.c pytorch.c sdcpp.c sets.c)
