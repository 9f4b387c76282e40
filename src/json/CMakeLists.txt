target_sources(togguf PRIVATE edited.c load.c parse.c scan.c)
