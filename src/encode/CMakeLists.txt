target_sources(togguf PRIVATE blocks.c exact.c floats.c scaled.c workspace.c)
