target_sources(togguf PRIVATE budget.c encoder_states.c pool.c prepare.c run.c)
