target_sources(togguf PRIVATE blocks.c dither.c encoder.c exact.c floats.c scaled.c workspace.c)
