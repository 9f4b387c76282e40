target_sources(togguf PRIVATE digest.c local.c log.c source.c)
