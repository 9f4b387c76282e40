target_sources(togguf PRIVATE cache.c describe.c layer.c match.c matrix.c merge.c merged.c
                              names.c open.c peft_config.c peft_pattern.c record.c spelling.c
                              stems.c)
