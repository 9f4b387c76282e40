target_sources(togguf PRIVATE option_table.c option_values.c settings.c)
