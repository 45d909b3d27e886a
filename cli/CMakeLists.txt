# The tool links the libraries statically, so it can be copied to another machine as one file.
# gridwave-mpi is the same program with another team.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS main.c framework/*.c commands/*.c plot/*.c)
list(FILTER sources EXCLUDE REGEX "/alone\\.c$")
add_library(gridwave_commands OBJECT ${sources})
target_include_directories(gridwave_commands PUBLIC . ../src)
target_link_libraries(gridwave_commands PUBLIC gridwave_io_static gridwave_linked Threads::Threads m)

add_executable(gridwave_tool framework/alone.c)
set_target_properties(gridwave_tool PROPERTIES OUTPUT_NAME gridwave LINKER_LANGUAGE C)
target_link_libraries(gridwave_tool PRIVATE gridwave_commands)
if(WIN32)
  enable_language(RC)
  target_sources(gridwave_tool PRIVATE windows/gridwave.rc)
endif()

if(GRIDWAVE_MPI)
  find_package(MPI QUIET COMPONENTS C)
endif()
if(GRIDWAVE_MPI AND MPI_C_FOUND)
  add_executable(gridwave-mpi mpi/team.c)
  set_target_properties(gridwave-mpi PROPERTIES LINKER_LANGUAGE C)
  target_link_libraries(gridwave-mpi PRIVATE gridwave_commands MPI::MPI_C)
endif()
