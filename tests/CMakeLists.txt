# Each AREA/test_*.c is one test program, linked with the folder's other C files and the harness.
find_package(PkgConfig REQUIRED)
pkg_check_modules(cmocka REQUIRED IMPORTED_TARGET cmocka)

file(GLOB support_sources CONFIGURE_DEPENDS support/*.c)
add_library(test_support STATIC ${support_sources})
target_include_directories(test_support PUBLIC . ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(test_support PUBLIC PkgConfig::cmocka Threads::Threads m)

function(add_c_test name libraries)
  add_executable(test_${name} ${ARGN})
  target_link_libraries(test_${name} PRIVATE test_support ${libraries})
  set_property(GLOBAL APPEND PROPERTY test_programs $<TARGET_FILE:test_${name}>)
endfunction()

foreach(area runtime histogram convolve rank sample stencil wave regions register combine)
  file(GLOB programs CONFIGURE_DEPENDS ${area}/test_*.c)
  file(GLOB shared CONFIGURE_DEPENDS ${area}/*.c)
  list(FILTER shared EXCLUDE REGEX "/test_[^/]*$")
  foreach(source ${programs})
    get_filename_component(name ${source} NAME_WE)
    string(REPLACE test_ ${area}_ name ${name})
    if(source MATCHES "/test_(routes|gpu_routes|gpu_layers)\\.c$") # these choose kernels through a private header
      add_c_test(${name} gridwave_static ${source} ${shared})
      target_include_directories(test_${name} PRIVATE ${PROJECT_SOURCE_DIR}/src)
    else()
      add_c_test(${name} gridwave ${source} ${shared})
    endif()
  endforeach()
endforeach()

add_subdirectory(robust)

# scripts/check-abi reads the public types from the debugging information.
target_compile_options(gridwave_objects PRIVATE $<$<COMPILE_LANGUAGE:C>:-g>)
if(GRIDWAVE_TOOL)
  target_compile_options(gridwave_io_objects PRIVATE -g)
  add_subdirectory(io)
endif()

get_property(programs GLOBAL PROPERTY test_programs)
file(GENERATE OUTPUT programs.cmake CONTENT
     "set(programs \"${programs}\")\ninclude(\"${CMAKE_CURRENT_SOURCE_DIR}/support/discover.cmake\")\n")
set_property(DIRECTORY APPEND PROPERTY TEST_INCLUDE_FILES ${CMAKE_CURRENT_BINARY_DIR}/programs.cmake)
