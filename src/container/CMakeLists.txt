target_sources(togguf PRIVATE container.c diagnose.c gguf.c pickle.c pytorch.c raw_tensor.c reader.c
                              safetensors.c storage.c stream.c torch_tensor.c zero_tail.c zip.c)
