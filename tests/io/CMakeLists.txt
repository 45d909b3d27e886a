foreach(name arrays outputs tables)
  add_c_test(io_${name} "gridwave_io;gridwave" test_${name}.c scratch.c)
endforeach()

# So that the fuzz harnesses keep compiling; fuzz/run builds and runs them.
add_library(fuzz_harnesses OBJECT fuzz/arrays.c fuzz/fuzz_array.c fuzz/fuzz_table.c)
target_include_directories(fuzz_harnesses PRIVATE ${PROJECT_SOURCE_DIR}/include
                           ${PROJECT_SOURCE_DIR}/src)
if(GRIDWAVE_HDF5 AND HDF5_INCLUDE_DIR)
  target_sources(fuzz_harnesses PRIVATE fuzz/fuzz_hdf5.c)
  target_include_directories(fuzz_harnesses SYSTEM PRIVATE ${HDF5_INCLUDE_DIR})
endif()
target_compile_definitions(fuzz_harnesses PRIVATE _GNU_SOURCE)
