/* Lets one definition serve C, and CUDA on both host and device. */
#ifndef GW_BASE_INLINE_H
#define GW_BASE_INLINE_H

#ifdef __CUDACC__
#define GW_INLINE static __host__ __device__ __forceinline__
#else
#define GW_INLINE static inline __attribute__((always_inline))
#endif

#ifdef __cplusplus
#define GW_BEGIN_C extern "C" {
#define GW_END_C }
#else
#define GW_BEGIN_C
#define GW_END_C
#endif

#endif
