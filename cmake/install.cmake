# What `cmake --install` and CPack deliver. Every path in it is relative, so it can be moved.
include(CMakePackageConfigHelpers)
set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/gridwave)

# The static libraries are exported apart: only their users need gridwave's own dependencies.
set_target_properties(gridwave_static PROPERTIES EXPORT_NAME static)
install(TARGETS gridwave EXPORT gridwave-shared)
install(TARGETS gridwave_static EXPORT gridwave-static)
install(DIRECTORY include/gridwave TYPE INCLUDE PATTERN io.h EXCLUDE)
install(DIRECTORY docs/ TYPE DOC OPTIONAL)
install(DIRECTORY examples TYPE DOC)

# install_pkg_config(NAME DESCRIPTION REQUIRES LIBRARIES...), the last being for static linking.
function(install_pkg_config name description requires)
  string(REPLACE - _ library ${name})
  list(JOIN ARGN " " private_libraries)
  file(RELATIVE_PATH to_libraries ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig
       ${CMAKE_INSTALL_FULL_LIBDIR})
  file(RELATIVE_PATH to_headers ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig
       ${CMAKE_INSTALL_FULL_INCLUDEDIR})
  configure_file(cmake/gridwave.pc.in ${name}.pc @ONLY)
  install(FILES ${PROJECT_BINARY_DIR}/${name}.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endfunction()

set(static_flags -pthread -lm)
if(gridwave_has_cuda)
  list(APPEND static_flags -L${CUDAToolkit_LIBRARY_DIR} -lcudart_static -ldl -lrt)
endif()
install_pkg_config(gridwave "${PROJECT_DESCRIPTION}" "" ${static_flags})

if(TARGET gridwave_io)
  set_target_properties(gridwave_io PROPERTIES EXPORT_NAME io)
  set_target_properties(gridwave_io_static PROPERTIES EXPORT_NAME io_static)
  install(TARGETS gridwave_io EXPORT gridwave-shared)
  install(TARGETS gridwave_io_static EXPORT gridwave-static)
  install(FILES include/gridwave/io.h DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/gridwave)
  get_target_property(format_libraries gridwave_io LINK_LIBRARIES)
  list(FILTER format_libraries INCLUDE REGEX "^/")
  install_pkg_config(gridwave-io "Image, volume and trace files for gridwave" gridwave
                     ${format_libraries})
endif()

# Left out of the .deb, which would otherwise need MPI.
if(TARGET gridwave-mpi)
  install(TARGETS gridwave-mpi COMPONENT mpi EXCLUDE_FROM_ALL)
endif()

if(TARGET gridwave_tool)
  install(TARGETS gridwave_tool)
  if(NOT CMAKE_CROSSCOMPILING)
    set(manual ${PROJECT_BINARY_DIR}/gridwave.1)
    set(completion ${PROJECT_BINARY_DIR}/gridwave.bash)
    add_custom_command(OUTPUT ${manual} ${completion} DEPENDS gridwave_tool
                       COMMAND gridwave_tool manual > ${manual}
                       COMMAND gridwave_tool completion > ${completion})
    add_custom_target(gridwave_manual ALL DEPENDS ${manual} ${completion})
    install(FILES ${manual} DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
    install(FILES ${completion} DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions
            RENAME gridwave)
  endif()
endif()

install(EXPORT gridwave-shared NAMESPACE gridwave:: DESTINATION ${package_dir})
install(EXPORT gridwave-static NAMESPACE gridwave:: DESTINATION ${package_dir})
configure_file(cmake/gridwave-config.cmake.in gridwave-config.cmake @ONLY)
write_basic_package_version_file(gridwave-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${PROJECT_BINARY_DIR}/gridwave-config.cmake
        ${PROJECT_BINARY_DIR}/gridwave-config-version.cmake DESTINATION ${package_dir})

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "The gridwave maintainers" CACHE STRING "The .deb's Maintainer field")
set(CPACK_PACKAGE_DESCRIPTION "The command-line tool, the C libraries and their headers.")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_STRIP_FILES ON)
include(CPack)
