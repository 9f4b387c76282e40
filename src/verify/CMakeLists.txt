target_sources(togguf PRIVATE difference.c k_norms.c loading.c measure.c pairing.c risks.c values.c
                              verifier.c verify.c)
