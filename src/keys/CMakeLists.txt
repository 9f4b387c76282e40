target_sources(togguf PRIVATE edits.c needed.c private.c value.c)
