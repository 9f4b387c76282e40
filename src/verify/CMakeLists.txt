target_sources(togguf PRIVATE blocks.c difference.c hyperparameters.c k_norms.c loading.c measure.c pairing.c risks.c
                              scaled.c scaled_loading.c values.c verifier.c verify.c)
target_sources(togguf PRIVATE erasure.c)
