# Language settings and warnings for every target.
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

add_compile_definitions("$<$<COMPILE_LANGUAGE:C>:_DEFAULT_SOURCE;_FILE_OFFSET_BITS=64>")

# Multiply-adds are fused in the vector sources only: elsewhere, histogram edges for one, a result
# must be the same on every processor.
add_compile_options("$<$<COMPILE_LANGUAGE:C>:-Wall;-Wextra;-Wshadow;-Wvla;-ffp-contract=off>")
# GW_UNROLL is a hint, of which Clang warns where it cannot follow it.
add_compile_options("$<$<COMPILE_LANG_AND_ID:C,Clang,AppleClang>:-Wno-pass-failed>")
if(GRIDWAVE_WERROR)
  add_compile_options("$<$<COMPILE_LANGUAGE:C>:-Werror>")
endif()

if(WIN32)
  set(CMAKE_C_EXTENSIONS ON) # or its headers hide the POSIX names
  add_compile_definitions(WIN32_LEAN_AND_MEAN)
  # GCC aligns a Windows stack to 16 bytes only, yet spills AVX registers to it with aligned moves
  # (its bug 54412). It also checks formats against an old C library's.
  add_compile_options(-Wa,-muse-unaligned-vector-move -Wno-format)
endif()

# Keeps the symbols of the static libraries inside `target` to itself, where the linker can.
function(hide_archives target)
  if(NOT APPLE)
    target_link_options(${target} PRIVATE LINKER:--exclude-libs,ALL)
  endif()
endfunction()

if(GRIDWAVE_SANITIZE)
  set(sanitizers -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all)
  add_compile_options("$<$<COMPILE_LANGUAGE:C>:${sanitizers};-O1;-g1>")
  add_link_options(${sanitizers})
endif()
