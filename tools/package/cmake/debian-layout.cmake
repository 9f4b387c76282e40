# Run by CPack on the staged files, to put them as Debian expects to find them.
if(NOT CPACK_GENERATOR STREQUAL "DEB")
  return()
endif()
set(program ${CPACK_TEMPORARY_DIRECTORY}/program${CPACK_PACKAGING_INSTALL_PREFIX}/share)
set(library ${CPACK_TEMPORARY_DIRECTORY}/library${CPACK_PACKAGING_INSTALL_PREFIX}/share)

configure_file(${program}/doc/togguf/LICENSE ${program}/doc/togguf/copyright COPYONLY)
configure_file(${program}/doc/togguf/LICENSE ${library}/doc/libtogguf-dev/copyright COPYONLY)

# A cross build without an emulator has neither of these.
if(EXISTS ${program}/man)
  execute_process(COMMAND gzip -9n ${program}/man/man1/togguf.1 COMMAND_ERROR_IS_FATAL ANY)
  file(RENAME ${program}/zsh/site-functions ${program}/zsh/vendor-completions)
endif()
