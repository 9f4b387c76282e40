target_sources(togguf PRIVATE arena.c buffer.c error.c index.c json_writer.c name_list.c notice.c
                              option_lookup.c pattern.c text.c)
