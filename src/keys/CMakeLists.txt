target_sources(togguf PRIVATE edits.c needed.c private.c sensitive.c value.c)
