# These link the static library, whose calls the linker can redirect, and a shared CUDA runtime,
# whose own calls it cannot.
set(wrapped malloc calloc realloc strdup posix_memalign free)
add_library(test_tasks STATIC tasks.c)
add_dependencies(test_tasks gridwave_static)
target_link_libraries(test_tasks PUBLIC test_support $<TARGET_FILE:gridwave_static>
                      ${CMAKE_DL_LIBS} m)
target_compile_definitions(test_tasks PUBLIC GW_CUDA=$<BOOL:${gridwave_has_cuda}>)
if(gridwave_has_cuda)
  target_link_libraries(test_tasks PUBLIC CUDA::cudart)
  list(APPEND wrapped cudaMalloc cudaHostAlloc cudaMalloc3DArray cudaStreamCreateWithFlags
       cudaFree cudaFreeHost cudaFreeArray cudaStreamDestroy)
endif()

add_c_test(robust_concurrency test_tasks test_concurrency.c)
add_c_test(robust_memory test_tasks test_memory.c ledger.c)
list(TRANSFORM wrapped PREPEND LINKER:--wrap=)
target_link_options(test_robust_memory PRIVATE ${wrapped})

add_c_test(robust_threads test_tasks test_threads.c)
target_link_options(test_robust_threads PRIVATE LINKER:--wrap=pthread_create)

add_c_test(robust_cgroups test_tasks test_cgroups.c)
target_link_options(test_robust_cgroups PRIVATE LINKER:--wrap=fopen64,--wrap=sched_getaffinity)

if(gridwave_has_cuda)
  add_c_test(robust_gpus test_tasks test_gpus.c)
  set(pretended dlopen dlsym dlclose cudaGetDeviceCount cudaGetDevice cudaSetDevice cudaMalloc
      cudaFree cudaMemGetInfo cudaDeviceGetAttribute cudaFuncGetAttributes cudaGetLastError
      cudaDriverGetVersion)
  list(TRANSFORM pretended PREPEND LINKER:--wrap=)
  target_link_options(test_robust_gpus PRIVATE ${pretended})
endif()
