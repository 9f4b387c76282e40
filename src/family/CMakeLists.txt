# The built-in families become arrays of bytes. Their order here is the order of detection.
set(arrays "")
set(documents "")
foreach(name common acestep controlnets flux audio image video unets vision encoders
             language_models vaes)
  set(source ${CMAKE_CURRENT_SOURCE_DIR}/data/${name}.json)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${source})
  file(READ ${source} hex HEX)
  string(REGEX REPLACE "(..)" "0x\\1," bytes ${hex})
  string(REPLACE "0x0a," "0x0a,\n" bytes ${bytes})
  string(APPEND arrays "static const unsigned char ${name}[] = {\n${bytes}};\n")
  string(APPEND documents "    {\"${name}.json\", ${name}, sizeof ${name}},\n")
endforeach()
configure_file(builtin.c.in builtin.c @ONLY)

target_sources(togguf PRIVATE detect.c engine.c family.c field.c mix.c policy.c rename.c schema.c
                              ${CMAKE_CURRENT_BINARY_DIR}/builtin.c)
