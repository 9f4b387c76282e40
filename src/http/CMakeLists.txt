if(TOGGUF_CURL)
  target_sources(togguf PRIVATE cache.c client.c fetcher.c hub.c resource.c response.c settings.c
                                url.c web.c)
endif()
