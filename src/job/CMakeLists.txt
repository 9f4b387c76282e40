target_sources(togguf PRIVATE conversion.c destination.c edit.c execute.c file_identity.c
                              fingerprint.c freshness.c job_file.c job_list.c naming.c parts.c
                              schedule.c)
target_compile_definitions(togguf PRIVATE TOGGUF_VERSION="${PROJECT_VERSION}")
