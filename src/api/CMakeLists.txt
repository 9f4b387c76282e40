target_sources(togguf PRIVATE adapter_json.c batch.c command.c conversion_json.c convert.c edit.c
                              inspect.c options.c summary.c verify.c version.c)
