target_sources(togguf PRIVATE acestep.c comfyui.c comfyui_native.c component_files.c diffusers.c
                              llamacpp.c pytorch.c sdcpp.c sets.c)
