target_sources(togguf PRIVATE adapter.c adapter_key.c container.c diagnose.c gguf.c gguf_map.c pickle.c
                              pickle_walk.c pytorch.c raw_tensor.c reader.c safetensors.c storage.c
                              stream.c torch_rest.c torch_tensor.c torch_weights.c zeros.c
                              zip.c)
