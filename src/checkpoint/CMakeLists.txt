target_sources(togguf PRIVATE checkpoint.c folder.c imatrix.c open.c pipeline.c shards.c)
