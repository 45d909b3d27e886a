cmake_minimum_required(VERSION 3.22)

file(STRINGS include/gridwave/core.h version_line REGEX "define GW_VERSION ")
string(REGEX MATCH "[0-9]+\\.[0-9]+\\.[0-9]+" version "${version_line}")
project(gridwave VERSION ${version} LANGUAGES C
        DESCRIPTION "Histograms, convolution, sampling and stencils on CPU and GPU")

option(GRIDWAVE_CUDA "Build the GPU back end if nvcc is found" ON)
option(GRIDWAVE_AVX "On x86-64, also build the AVX2 and AVX-512 code" ON)
option(GRIDWAVE_TOOL "Build the file formats and the command-line tool" ON)
option(GRIDWAVE_MPI "Also build gridwave-mpi if MPI is found" ON)
option(GRIDWAVE_PYTHON "Build the Python package" OFF)
option(GRIDWAVE_TESTS "Build the tests" OFF)
option(GRIDWAVE_SANITIZE "Build the C code with the address and undefined-behaviour sanitizers" OFF)
option(GRIDWAVE_WERROR "Treat warnings as errors" OFF)

if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

include(GNUInstallDirs)
include(cmake/compiler.cmake)
include(cmake/cuda.cmake)
find_package(Threads REQUIRED)

add_subdirectory(src)
if(GRIDWAVE_TOOL)
  add_subdirectory(src/io)
  add_subdirectory(cli)
  add_subdirectory(demo)
endif()

if(GRIDWAVE_PYTHON)
  add_subdirectory(python)
endif()

if(GRIDWAVE_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()

if(SKBUILD)
  include(packaging/install.cmake)
elseif(PROJECT_IS_TOP_LEVEL)
  include(cmake/install.cmake)
endif()
