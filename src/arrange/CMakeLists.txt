target_sources(togguf PRIVATE arrange.c classify.c companions.c components.c config_keys.c donor.c
                              engine_needs.c engines.c interleave.c layout.c metadata.c notices.c
                              rename.c select.c tensors.c)
