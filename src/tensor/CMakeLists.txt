target_sources(togguf PRIVATE array.c metadata.c prefixes.c shape.c type.c)
