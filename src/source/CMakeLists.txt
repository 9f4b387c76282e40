target_sources(togguf PRIVATE local.c source.c)
