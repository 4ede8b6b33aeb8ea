# What `cmake --install` puts in place, and CPack packs.
include(CMakePackageConfigHelpers)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/Headroom)
install(TARGETS headroom EXPORT Headroom)
install(FILES ${headroom_headers} DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/headroom/engine)
install(EXPORT Headroom NAMESPACE Headroom:: FILE HeadroomTargets.cmake DESTINATION ${package_dir})
file(CONFIGURE OUTPUT HeadroomConfig.cmake @ONLY CONTENT [[
include(CMakeFindDependencyMacro)
find_dependency(Threads)
include("${CMAKE_CURRENT_LIST_DIR}/HeadroomTargets.cmake")
]])
write_basic_package_version_file(HeadroomConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(FILES
  ${PROJECT_BINARY_DIR}/HeadroomConfig.cmake ${PROJECT_BINARY_DIR}/HeadroomConfigVersion.cmake
  DESTINATION ${package_dir})
install(FILES LICENSE DESTINATION ${CMAKE_INSTALL_DOCDIR})
if(HEADROOM_STATIC)
  install(FILES misc/NOTICE DESTINATION ${CMAKE_INSTALL_DOCDIR})
endif()

if(HEADROOM_PROGRAM)
  set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME program)  # All that the .deb holds.
  install(TARGETS ninja)
  # CMake and scikit-build-core take a `ninja-build` in preference to a `ninja`.
  file(CREATE_LINK ninja ${PROJECT_BINARY_DIR}/ninja-build SYMBOLIC)
  install(FILES ${PROJECT_BINARY_DIR}/ninja-build ${PROJECT_BINARY_DIR}/headroom TYPE BIN)
  install(FILES doc/ninja.1 doc/headroom.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
  foreach(name ninja headroom)
    install(FILES misc/bash-completion
      DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions RENAME ${name})
  endforeach()
  install(FILES misc/zsh-completion
    DESTINATION ${CMAKE_INSTALL_DATADIR}/zsh/site-functions RENAME _ninja)
  install(DIRECTORY misc/systemd/ DESTINATION lib/systemd/system)
endif()

if(is_top_level)
  set(CPACK_GENERATOR TGZ)
  set(CPACK_PACKAGE_FILE_NAME headroom-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
  set(CPACK_STRIP_FILES ON)
  include(CPack)
endif()
