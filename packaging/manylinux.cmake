# A toolchain file for glibc 2.28, with conda-forge's compilers and libraries in $GRIDWAVE_PREFIX.
set(prefix $ENV{GRIDWAVE_PREFIX})
set(CMAKE_C_COMPILER ${prefix}/bin/x86_64-conda-linux-gnu-gcc)
set(CMAKE_CXX_COMPILER ${prefix}/bin/x86_64-conda-linux-gnu-g++)
set(CMAKE_CUDA_HOST_COMPILER ${CMAKE_CXX_COMPILER})
set(CMAKE_PREFIX_PATH ${prefix} ${prefix}/x86_64-conda-linux-gnu/sysroot/usr)
set(CMAKE_FIND_USE_CMAKE_SYSTEM_PATH OFF) # whose libraries need a later glibc
set(CMAKE_C_STANDARD_INCLUDE_DIRECTORIES ${prefix}/include)
foreach(kind EXE SHARED MODULE)
  set(CMAKE_${kind}_LINKER_FLAGS_INIT "-L${prefix}/lib -Wl,-rpath-link,${prefix}/lib")
endforeach()
