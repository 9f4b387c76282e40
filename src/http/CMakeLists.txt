if(TOGGUF_CURL)
  target_sources(togguf PRIVATE cache.c client.c fetcher.c hub.c resource.c response.c settings.c
                                url.c web.c)
endif()
if(TOGGUF_STATIC)
  set_source_files_properties(client.c TARGET_DIRECTORY togguf
                              PROPERTIES COMPILE_DEFINITIONS TG_STATIC)
endif()
