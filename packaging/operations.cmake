# For those who run Entomb: the man page and the completions, which the program writes, and the files for containers.
if(SKBUILD)
  return()
endif()

add_custom_command(TARGET entomb POST_BUILD COMMAND entomb --manual >entomb.1 BYPRODUCTS entomb.1)
install(FILES ${PROJECT_BINARY_DIR}/entomb.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1 COMPONENT manual)
foreach(place bash-completion/completions/entomb zsh/site-functions/_entomb fish/vendor_completions.d/entomb.fish)
  string(REGEX MATCH "^[a-z]+" shell ${place})
  cmake_path(GET place PARENT_PATH folder)
  cmake_path(GET place FILENAME name)
  add_custom_command(TARGET entomb POST_BUILD COMMAND entomb completions ${shell} >entomb.${shell}
                     BYPRODUCTS entomb.${shell})
  install(FILES ${PROJECT_BINARY_DIR}/entomb.${shell} DESTINATION ${CMAKE_INSTALL_DATADIR}/${folder} RENAME ${name}
          COMPONENT manual)
endforeach()
install(FILES packaging/pod.yaml packaging/seccomp.json DESTINATION ${CMAKE_INSTALL_DATADIR}/entomb)
install(DIRECTORY packaging/apparmor DESTINATION ${CMAKE_INSTALL_DATADIR}/entomb)
