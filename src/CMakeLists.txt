add_library(togguf STATIC)
add_library(togguf::togguf ALIAS togguf)
target_include_directories(togguf PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                                  PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
target_include_directories(togguf SYSTEM PRIVATE ${CJSON_INCLUDE_DIR})
# The installed package looks for cJSON anew, on the machine where it is used.
target_link_libraries(togguf PRIVATE $<BUILD_INTERFACE:${CJSON_LIBRARY}> ZLIB::ZLIB
                                     Threads::Threads m)
if(TOGGUF_CURL)
  target_link_libraries(togguf PRIVATE CURL::libcurl)
endif()

# Each folder includes only those before it in this list.
foreach(folder base os tensor kernels json http source container checkpoint tokenizer scheme keys
               family outline runtime arrange adapter encode plan write run verify options job api
               cli)
  add_subdirectory(${folder})
endforeach()
