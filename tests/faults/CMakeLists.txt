# The program again, with its allocations and file calls routed through faults.c.
get_target_property(program_sources togguf_program SOURCES)
list(TRANSFORM program_sources PREPEND ${PROJECT_SOURCE_DIR}/src/cli/ REGEX "^[^/]+$")
add_executable(togguf_faulty faults.c ${program_sources})
target_include_directories(togguf_faulty SYSTEM PRIVATE ${CJSON_INCLUDE_DIR})
target_link_libraries(togguf_faulty PRIVATE togguf togguf_console ${CJSON_LIBRARY})
foreach(function malloc calloc realloc free pread64 pwrite64 ftruncate64 fsync rename open64
                 statfs64)
  target_link_options(togguf_faulty PRIVATE -Wl,--wrap=${function})
endforeach()
