target_sources(togguf PRIVATE budget.c pool.c prepare.c run.c)
