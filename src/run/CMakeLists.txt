target_sources(togguf PRIVATE budget.c encoder_states.c estimate.c pool.c prepare.c probes.c run.c)
