target_sources(togguf PRIVATE codes.c lookup.c outline.c request.c steps.c sublayers.c values.c)
