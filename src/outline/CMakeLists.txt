target_sources(togguf PRIVATE lookup.c outline.c steps.c values.c)
