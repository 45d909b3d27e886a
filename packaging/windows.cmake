# A toolchain file for x86-64 Windows, with mingw-w64.
set(CMAKE_SYSTEM_NAME Windows)
set(CMAKE_SYSTEM_PROCESSOR AMD64)
set(CMAKE_C_COMPILER x86_64-w64-mingw32-gcc-posix)
set(CMAKE_CXX_COMPILER x86_64-w64-mingw32-g++-posix) # which cfitsio asks for, and does not use
set(CMAKE_CXX_COMPILER_WORKS ON)
set(CMAKE_RC_COMPILER x86_64-w64-mingw32-windres)
set(CMAKE_CROSSCOMPILING_EMULATOR wine)
set(GRIDWAVE_CUDA OFF CACHE BOOL "nvcc needs Microsoft's compiler on Windows")

# Python's C library is the UCRT. Debian's compiler would link the older msvcrt, which keeps another
# environment and other file descriptors. The compiler's own libraries go in statically; its
# threads call setjmp by msvcrt's name.
set(CMAKE_C_FLAGS_INIT "-D_UCRT -D__MSVCRT_VERSION__=0xE00")
foreach(kind EXE SHARED MODULE)
  set(CMAKE_${kind}_LINKER_FLAGS_INIT "-static -specs=${CMAKE_CURRENT_LIST_DIR}/ucrt.specs")
endforeach()

# The file formats' libraries come from $GRIDWAVE_PREFIX alone, as the system's are for Linux.
if(DEFINED ENV{GRIDWAVE_PREFIX})
  set(CMAKE_FIND_ROOT_PATH $ENV{GRIDWAVE_PREFIX})
  set(CMAKE_PREFIX_PATH /)
  set(CMAKE_C_STANDARD_INCLUDE_DIRECTORIES $ENV{GRIDWAVE_PREFIX}/include) # for nifti_clib
  foreach(kind INCLUDE LIBRARY)
    set(CMAKE_FIND_ROOT_PATH_MODE_${kind} ONLY)
  endforeach()
endif()
