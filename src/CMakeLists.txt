# The compute library. A source's name says how it is built:
#   *_simd.c        once for each instruction set
#   *_real_simd.c   the same, in float32 and again in float64
#   cuda/*          in any folder, only with CUDA; cuda/absent.c only without

file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.c *.cu)
list(FILTER sources EXCLUDE REGEX "^(io|platform)/") # a library of their own
set(simd_sources ${sources})
set(real_sources ${sources})
list(FILTER simd_sources INCLUDE REGEX "_simd\\.c$")
list(FILTER real_sources INCLUDE REGEX "_real_simd\\.c$")
list(FILTER sources EXCLUDE REGEX "_simd\\.c$|^cuda/absent\\.c$")
if(NOT gridwave_has_cuda)
  list(FILTER sources EXCLUDE REGEX "(^|/)cuda/")
  list(APPEND sources cuda/absent.c)
endif()

set(has_avx OFF)
if(GRIDWAVE_AVX AND CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set(has_avx ON)
endif()

set(objects "")
macro(add_objects name)
  add_library(${name} OBJECT ${ARGN})
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR}/include .)
  target_compile_definitions(${name} PRIVATE GW_CUDA=$<BOOL:${gridwave_has_cuda}>
                                             GW_AVX=$<BOOL:${has_avx}>)
  list(APPEND objects $<TARGET_OBJECTS:${name}>)
endmacro()

add_objects(gridwave_objects ${sources})
set(dependencies Threads::Threads m)
if(gridwave_has_cuda)
  target_include_directories(gridwave_objects SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
  list(APPEND dependencies CUDA::cudart_static ${CMAKE_DL_LIBS})
endif()

set(instruction_sets baseline)
if(has_avx)
  list(APPEND instruction_sets avx2 avx512)
  set(baseline_flags -march=x86-64)
  set(avx2_flags -march=x86-64-v3)
  set(avx512_flags -march=x86-64-v4 -mprefer-vector-width=512)
endif()
foreach(isa ${instruction_sets})
  add_objects(gridwave_${isa}_4 ${simd_sources})
  add_objects(gridwave_${isa}_8 ${real_sources})
  foreach(bytes 4 8)
    target_compile_definitions(gridwave_${isa}_${bytes} PRIVATE GW_REAL_BYTES=${bytes})
    # Keeping errno and exact floating-point flags stops loops from vectorising. The one flag that
    # is read (cpu/simd_overflow.h) may be set needlessly.
    target_compile_options(gridwave_${isa}_${bytes} PRIVATE
                           ${${isa}_flags} -ffp-contract=fast -fno-math-errno -fno-trapping-math)
  endforeach()
endforeach()

add_library(gridwave SHARED ${objects})
add_library(gridwave_static STATIC ${objects})
hide_archives(gridwave)
target_link_options(gridwave PRIVATE $<$<PLATFORM_ID:Linux>:LINKER:--no-undefined>)
foreach(library gridwave gridwave_static)
  set_target_properties(${library} PROPERTIES OUTPUT_NAME gridwave LINKER_LANGUAGE C)
  target_link_libraries(${library} PRIVATE ${dependencies})
  target_include_directories(${library} PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                             $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
endforeach()

# gridwave_linked is the one that the tool and the Python extension take. A wheel's has a name of its
# own, so that an installed release cannot stand in for it.
if(SKBUILD)
  set_target_properties(gridwave PROPERTIES OUTPUT_NAME gridwave-wheel)
  add_library(gridwave_linked ALIAS gridwave)
else()
  set_target_properties(gridwave PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 0)
  add_library(gridwave_linked ALIAS gridwave_static)
endif()
