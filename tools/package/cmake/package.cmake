# What `cpack` makes: an archive of the program for a static build, and otherwise Debian packages.
set(CPACK_PACKAGE_CONTACT "The togguf authors" CACHE STRING "The packages' maintainer")
set(CPACK_STRIP_FILES ON)

if(TOGGUF_STATIC)
  string(TOLOWER "${CMAKE_SYSTEM_NAME}-${CMAKE_SYSTEM_PROCESSOR}" CPACK_SYSTEM_NAME)
  set(CPACK_INSTALL_CMAKE_PROJECTS ${PROJECT_BINARY_DIR} ${PROJECT_NAME} program /)
  if(WIN32)
    set(CPACK_GENERATOR ZIP)
  else()
    set(CPACK_GENERATOR TGZ)
  endif()
else()
  set(CPACK_GENERATOR DEB)
  set(CPACK_DEB_COMPONENT_INSTALL ON)
  set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
  set(CPACK_PRE_BUILD_SCRIPTS ${CMAKE_CURRENT_LIST_DIR}/debian-layout.cmake)

  set(CPACK_DEBIAN_PROGRAM_PACKAGE_NAME togguf)
  set(CPACK_DEBIAN_PROGRAM_PACKAGE_SECTION utils)
  set(CPACK_DEBIAN_PROGRAM_PACKAGE_SHLIBDEPS ON)
  set(CPACK_DEBIAN_PROGRAM_DESCRIPTION
      "Turns float, fp8 and int8 checkpoints into GGUF files for ComfyUI-GGUF,
stable-diffusion.cpp, llama.cpp, diffusers and the ACE-Step engines.")

  set(CPACK_DEBIAN_LIBRARY_PACKAGE_NAME libtogguf-dev)
  set(CPACK_DEBIAN_LIBRARY_PACKAGE_SECTION libdevel)
  set(CPACK_DEBIAN_LIBRARY_PACKAGE_DEPENDS "libc6-dev, libcjson-dev, zlib1g-dev")
  if(TOGGUF_CURL)
    string(APPEND CPACK_DEBIAN_LIBRARY_PACKAGE_DEPENDS ", libcurl4-openssl-dev | libcurl-dev")
  endif()
  set(CPACK_DEBIAN_LIBRARY_DESCRIPTION
      "The static C library behind the togguf program, with its header, CMake package
and pkg-config file.")
endif()

include(CPack)
