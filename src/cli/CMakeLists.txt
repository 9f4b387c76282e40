add_executable(togguf_program arguments.c display.c fold.c interface.c main.c print_batch.c
                              print_conversion.c print_diff.c print_edit.c print_errors.c
                              print_help.c print_inspection.c print_verification.c
                              print_verified_files.c progress.c)
set_target_properties(togguf_program PROPERTIES OUTPUT_NAME togguf)
target_include_directories(togguf_program SYSTEM PRIVATE ${CJSON_INCLUDE_DIR})
target_link_libraries(togguf_program PRIVATE togguf togguf_console ${CJSON_LIBRARY})
