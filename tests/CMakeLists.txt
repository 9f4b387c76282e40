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

if(CMAKE_SYSTEM_NAME STREQUAL "Linux")
  add_subdirectory(faults)
endif()
