target_sources(togguf PRIVATE budget.c encoder_states.c estimate.c pool.c prepare.c probes.c
                              read_ahead.c run.c)
