target_sources(togguf PRIVATE metadata.c prefixes.c shape.c type.c)
