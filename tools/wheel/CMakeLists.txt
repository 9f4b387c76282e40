# What goes into the wheel besides togguf/. scikit-build-core runs this file.
cmake_minimum_required(VERSION 3.19)
project(togguf_wheel LANGUAGES NONE)

set(TOGGUF_PREFIX "" CACHE PATH "An installed togguf to pack, in place of building one")

if(TOGGUF_PREFIX)
  install(DIRECTORY ${TOGGUF_PREFIX}/bin/ DESTINATION ${SKBUILD_SCRIPTS_DIR} COMPONENT wheel
          USE_SOURCE_PERMISSIONS)
  install(DIRECTORY ${TOGGUF_PREFIX}/share/doc/togguf/licenses DESTINATION ${SKBUILD_METADATA_DIR}
          COMPONENT wheel)
else()
  enable_language(C)
  add_subdirectory(../.. togguf EXCLUDE_FROM_ALL)
  set_target_properties(togguf_program PROPERTIES EXCLUDE_FROM_ALL OFF)
  install(TARGETS togguf_program DESTINATION ${SKBUILD_SCRIPTS_DIR} COMPONENT wheel)
endif()
install(FILES ../../LICENSE DESTINATION ${SKBUILD_METADATA_DIR}/licenses COMPONENT wheel)
