target_sources(togguf PRIVATE edited.c parse.c scan.c)
