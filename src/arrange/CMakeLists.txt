target_sources(togguf PRIVATE arrange.c classify.c companions.c components.c config_keys.c donor.c
                              metadata.c notices.c select.c tensors.c)
