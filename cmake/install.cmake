# One component for each program, which is also one Debian package.
include(GNUInstallDirs)

function(install_program name section)
  set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME ${name})
  set(page ${PROJECT_BINARY_DIR}/man/${name}.${section})
  add_custom_command(TARGET ${name} POST_BUILD BYPRODUCTS ${page} VERBATIM COMMAND ${name} --man-page > ${page})
  install(TARGETS ${name})
  install(FILES ${page} DESTINATION ${CMAKE_INSTALL_MANDIR}/man${section})
  install(FILES packaging/completion.bash DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions RENAME ${name})
endfunction()

function(install_service role)
  set(name slicewatch-${role})
  set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME ${name})
  install_program(${name} 8)
  # The prefix is known only when installing. The last installation may have left a unit that belongs to root.
  install(CODE "
    set(programs \"${CMAKE_INSTALL_BINDIR}\")
    cmake_path(ABSOLUTE_PATH programs BASE_DIRECTORY \"\${CMAKE_INSTALL_PREFIX}\" NORMALIZE)
    file(READ \"${PROJECT_SOURCE_DIR}/systemd/${name}.service\" unit)
    string(REGEX REPLACE \"=/usr/bin/([^ ]*)\" \"=\\\"\${programs}/\\\\1\\\"\" unit \"\${unit}\")
    file(REMOVE \"${PROJECT_BINARY_DIR}/systemd/${name}.service\")
    file(WRITE \"${PROJECT_BINARY_DIR}/systemd/${name}.service\" \"\${unit}\")")
  install(FILES ${PROJECT_BINARY_DIR}/systemd/${name}.service DESTINATION lib/systemd/system)
  install(FILES systemd/${name}.sysusers DESTINATION lib/sysusers.d RENAME ${name}.conf)
  # Installed as an example, so that a reinstallation never overwrites the active settings file.
  install(FILES packaging/${role}.toml DESTINATION ${CMAKE_INSTALL_DATADIR}/slicewatch)
endfunction()

file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/man ${PROJECT_BINARY_DIR}/systemd)

install_program(slicewatch 1)
install(FILES README.md CHANGELOG.md DESTINATION ${CMAKE_INSTALL_DOCDIR} COMPONENT slicewatch)
install(DIRECTORY docs examples monitoring DESTINATION ${CMAKE_INSTALL_DOCDIR} USE_SOURCE_PERMISSIONS
        COMPONENT slicewatch)
install_service(agent)
install(FILES systemd/slicewatch-agent.tmpfiles DESTINATION lib/tmpfiles.d RENAME slicewatch-agent.conf
        COMPONENT slicewatch-agent)
install_service(registry)
