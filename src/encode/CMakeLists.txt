target_sources(togguf PRIVATE blocks.c exact.c floats.c workspace.c)
