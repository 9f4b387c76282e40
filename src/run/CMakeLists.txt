target_sources(togguf PRIVATE budget.c dropped_copies.c encoder_states.c estimate.c head_order.c
  pool.c prepare.c probes.c purpose.c read_ahead.c run.c)
