target_sources(togguf PRIVATE budget.c pool.c run.c transform.c values.c)
