target_sources(togguf PRIVATE batch.c command.c conversion_json.c convert.c inspect.c options.c
                              summary.c verify.c version.c)
