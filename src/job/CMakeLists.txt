target_sources(togguf PRIVATE conversion.c destination.c edit.c execute.c file_identity.c
  fingerprint.c freshness.c job_file.c job_list.c model_name.c naming.c ownership.c parts.c
  replacing.c runtime_choice.c schedule.c)
target_compile_definitions(togguf PRIVATE TOGGUF_VERSION="${PROJECT_VERSION}")
