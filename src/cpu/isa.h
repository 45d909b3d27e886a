/* Choosing between the builds of a vector source at run time.
 *
 * A file *_simd.c is compiled once for each instruction set, and a file *_real_simd.c once for each
 * instruction set in float32 and again in float64. Each defines a table of functions:
 *
 *     header:        GW_SIMD_DECLARE(gw_x_kernels, gw_x);       GW_REAL_DECLARE(...);
 *     vector source: const gw_x_kernels GW_SIMD_NAME(gw_x) = {  ... GW_REAL_NAME(gw_x) = {
 *     caller:        GW_SIMD_TABLE(job->isa, gw_x)->run(...)    GW_REAL_TABLE(job->isa, dtype,
 * gw_x)
 */
#ifndef GW_CPU_ISA_H
#define GW_CPU_ISA_H

#include "gridwave/core.h"

/* A cache line, which is also the widest vector. */
#define GW_LINE_BYTES 64

#if GW_AVX
#define GW_SIMD_DECLARE(type, name) extern const type name##_baseline, name##_avx2, name##_avx512
#define GW_SIMD_TABLE(isa, name)                                                                   \
    ((isa) == GW_ISA_AVX512 ? &name##_avx512                                                       \
     : (isa) == GW_ISA_AVX2 ? &name##_avx2                                                         \
                            : &name##_baseline)
#else
#define GW_SIMD_DECLARE(type, name) extern const type name##_baseline
#define GW_SIMD_TABLE(isa, name) ((void)(isa), &name##_baseline)
#endif

#define GW_REAL_DECLARE(type, name)                                                                \
    GW_SIMD_DECLARE(type, name##_f32);                                                             \
    GW_SIMD_DECLARE(type, name##_f64)
#define GW_REAL_TABLE(isa, dtype, name)                                                            \
    ((dtype) == GW_FLOAT64 ? GW_SIMD_TABLE(isa, name##_f64) : GW_SIMD_TABLE(isa, name##_f32))

/* The best that this CPU and its operating system support. */
gw_isa gw_isa_best(void);

#endif
