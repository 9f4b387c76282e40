# The man page and the completions: templates, filled in from the tables behind --help.
if(WIN32)
  return()
elseif(CMAKE_CROSSCOMPILING AND NOT CMAKE_CROSSCOMPILING_EMULATOR)
  message(STATUS "No CMAKE_CROSSCOMPILING_EMULATOR: leaving out the man page and the completions")
  return()
endif()

add_executable(fill_template completions.c fill_template.c man_page.c
                             ${PROJECT_SOURCE_DIR}/src/cli/interface.c)
set_target_properties(fill_template PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
target_include_directories(fill_template PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(fill_template PRIVATE togguf)

function(add_manual_file name folder installed_name)
  set(template ${CMAKE_CURRENT_SOURCE_DIR}/templates/${name})
  set(output ${CMAKE_CURRENT_BINARY_DIR}/${name})
  add_custom_command(OUTPUT ${output} COMMAND fill_template ${template} ${output}
                     DEPENDS fill_template ${template} VERBATIM)
  add_custom_target(manual_${name} ALL DEPENDS ${output})
  install(FILES ${output} DESTINATION ${folder} RENAME ${installed_name} COMPONENT program)
endfunction()

add_manual_file(togguf.1 ${CMAKE_INSTALL_MANDIR}/man1 togguf.1)
add_manual_file(togguf.bash ${CMAKE_INSTALL_DATADIR}/bash-completion/completions togguf)
add_manual_file(togguf.zsh ${CMAKE_INSTALL_DATADIR}/zsh/site-functions _togguf)
add_manual_file(togguf.fish ${CMAKE_INSTALL_DATADIR}/fish/vendor_completions.d togguf.fish)
