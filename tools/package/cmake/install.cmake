# What `cmake --install` copies, in two components: `program` and `library`.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

set(TOGGUF_LICENSES "" CACHE PATH "A folder of the licenses of statically linked libraries")

install(TARGETS togguf_program COMPONENT program)
install(FILES LICENSE README.md TYPE DOC COMPONENT program)
install(DIRECTORY docs TYPE DOC COMPONENT program)
if(TOGGUF_LICENSES)
  install(DIRECTORY ${TOGGUF_LICENSES}/ DESTINATION ${CMAKE_INSTALL_DOCDIR}/licenses
          COMPONENT program)
endif()

install(TARGETS togguf EXPORT togguf-targets COMPONENT library
        INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(FILES include/togguf.h TYPE INCLUDE COMPONENT library)

# The CMake package and the pkg-config file use paths relative to themselves, so the prefix can be
# chosen at install time, and moved afterwards.
set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/togguf)
install(EXPORT togguf-targets NAMESPACE togguf:: DESTINATION ${package_folder} COMPONENT library)
write_basic_package_version_file(togguf-config-version.cmake COMPATIBILITY SameMajorVersion)
configure_file(tools/package/cmake/togguf-config.cmake.in togguf-config.cmake @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/togguf-config.cmake
              ${PROJECT_BINARY_DIR}/togguf-config-version.cmake
        DESTINATION ${package_folder} COMPONENT library)

file(RELATIVE_PATH include_from_pkgconfig ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig
     ${CMAKE_INSTALL_FULL_INCLUDEDIR})
set(pkgconfig_requires "libcjson zlib")
if(TOGGUF_CURL)
  string(APPEND pkgconfig_requires " libcurl")
endif()
configure_file(tools/package/cmake/togguf.pc.in togguf.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/togguf.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig
        COMPONENT library)
