find_path(CMOCKA_INCLUDE_DIR cmocka.h REQUIRED)
find_library(CMOCKA_LIBRARY cmocka REQUIRED)

# Each unit/test_*.c is one cmocka program, which may use the library's internal headers.
file(GLOB unit_tests CONFIGURE_DEPENDS unit/test_*.c)
foreach(source ${unit_tests})
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} ${source})
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR}/src)
  target_include_directories(${name} SYSTEM PRIVATE ${CMOCKA_INCLUDE_DIR} ${CJSON_INCLUDE_DIR}
                                                    ${XXHASH_INCLUDE_DIR})
  target_link_libraries(${name} PRIVATE togguf ${CMOCKA_LIBRARY})
  add_test(NAME unit/${name} COMMAND ${name})
endforeach()
target_link_libraries(test_threads PRIVATE -pthread)

# Each e2e/test_*.py drives the built program and checks its files with independent readers.
find_program(TOGGUF_PYTHON python3 REQUIRED DOC "A Python that has tests/requirements.txt")
file(GLOB e2e_tests CONFIGURE_DEPENDS e2e/test_*.py)
foreach(source ${e2e_tests})
  get_filename_component(name ${source} NAME_WE)
  # tools/summarize_tests.py reads the report.
  add_test(NAME e2e/${name}
           COMMAND ${TOGGUF_PYTHON} -B -m pytest -q -rsf -p no:cacheprovider
                   --junitxml=${PROJECT_BINARY_DIR}/results/e2e/${name}.xml ${source})
  set_tests_properties(e2e/${name} PROPERTIES
    ENVIRONMENT "TOGGUF_BUILD=${PROJECT_BINARY_DIR};TOGGUF_SANITIZE=${TOGGUF_SANITIZE}"
    SKIP_REGULAR_EXPRESSION "\n[0-9]+ skipped in [0-9.]+s\n$")
endforeach()

if(CMAKE_SYSTEM_NAME STREQUAL "Linux")
  add_subdirectory(faults)
endif()
