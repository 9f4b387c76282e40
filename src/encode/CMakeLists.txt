target_sources(togguf PRIVATE blocks.c dither.c exact.c floats.c scaled.c workspace.c)
