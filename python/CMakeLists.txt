# The extension gridwave._core. Each src/NAME.c binds one operation and defines the table
# gwpy_NAME_methods; src/binding/ is what they share.
if(GRIDWAVE_WINDOWS_PYTHON) # the folder of one, when cross-compiling
  add_library(Python::Module INTERFACE IMPORTED)
  target_include_directories(Python::Module INTERFACE ${GRIDWAVE_WINDOWS_PYTHON}/include)
  target_link_libraries(Python::Module INTERFACE ${GRIDWAVE_WINDOWS_PYTHON}/libs/python3.lib)
  target_compile_definitions(Python::Module INTERFACE MS_WIN64)
  set(suffix .pyd)
else()
  find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
  set(suffix .abi3.so)
endif()

file(GLOB operations CONFIGURE_DEPENDS src/*.c)
file(GLOB binding CONFIGURE_DEPENDS src/binding/*.c)
set(tables "")
foreach(source ${operations})
  get_filename_component(name ${source} NAME_WE)
  string(APPEND tables " X(${name})")
endforeach()
set(cuda_major 0)
if(gridwave_has_cuda)
  set(cuda_major ${CUDAToolkit_VERSION_MAJOR})
endif()
file(CONFIGURE OUTPUT built.h
     CONTENT "#define GWPY_OPERATIONS(X)${tables}\n#define GWPY_CUDA_MAJOR ${cuda_major}\n")

set(package ${CMAKE_CURRENT_BINARY_DIR}/gridwave)
add_library(gridwave_python MODULE ${operations} ${binding})
set_target_properties(gridwave_python PROPERTIES PREFIX "" OUTPUT_NAME _core SUFFIX ${suffix}
                      LIBRARY_OUTPUT_DIRECTORY ${package} LINKER_LANGUAGE C)
target_include_directories(gridwave_python PRIVATE src ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(gridwave_python PRIVATE gridwave_linked Python::Module Threads::Threads)
hide_archives(gridwave_python)

if(SKBUILD)
  return()
endif()

# Links to the Python sources make this build folder importable: PYTHONPATH=build/python.
file(GLOB_RECURSE stale ${package}/*.py ${package}/*.pyi)
file(REMOVE ${stale} ${package}/py.typed)
file(GLOB_RECURSE modules CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/gridwave
     gridwave/*.py gridwave/*.pyi gridwave/py.typed)
foreach(module ${modules})
  get_filename_component(folder ${package}/${module} DIRECTORY)
  file(MAKE_DIRECTORY ${folder})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/gridwave/${module} ${package}/${module} SYMBOLIC)
endforeach()
