/* Shorthand for code that is built on the library, such as a file format or a tool: failing as
 * the library does, and index arithmetic. No other public header includes this one. */
#ifndef GRIDWAVE_SUPPORT_H
#define GRIDWAVE_SUPPORT_H

#include "gridwave/core.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Sets the message and yields the status, in a form that static analysis can see is not GW_OK.
 * A message names the argument, its value and what is allowed. */
#define GW_FAIL(status, ...) (gw_error_set((status), __VA_ARGS__), (status))

/* Returns from the caller on failure. */
#define GW_TRY(call)                                                                               \
    do {                                                                                           \
        const gw_status tried = (call);                                                            \
        if (tried != GW_OK)                                                                        \
            return tried;                                                                          \
    } while (0)

#define GW_REQUIRE(pointer)                                                                        \
    do {                                                                                           \
        if (!(pointer))                                                                            \
            return GW_FAIL(GW_ERROR_VALUE, "%s must not be NULL", #pointer);                       \
    } while (0)

/* Copies a caller's options struct, which may be NULL or come from another release, into a full
 * one of `size` bytes. Fields the caller lacks become 0; unknown fields must be 0. */
GW_API gw_status gw_options_read(const char *name, const void *given, void *full, size_t size);

typedef struct gw_text {
    char text[192];
} gw_text;

/* A shape as "(40, 201, 101)": gw_shape_text(ndim, shape).text */
GW_API gw_text gw_shape_text(int ndim, const int64_t *shape);

/* An amount of memory as "1.5 GiB". */
GW_API gw_text gw_bytes_text(double bytes);

/* Lets one definition serve C, and CUDA on both host and device. */
#ifdef __CUDACC__
#define GW_INLINE static __host__ __device__ __forceinline__
#else
#define GW_INLINE static inline __attribute__((always_inline))
#endif

#define GW_COUNT_OF(array) ((int)(sizeof(array) / sizeof((array)[0])))

GW_INLINE bool gw_dtype_is_complex(gw_dtype dtype) {
    return dtype == GW_COMPLEX64 || dtype == GW_COMPLEX128;
}

/* The type of a complex number's parts. Any other type is its own. */
GW_INLINE gw_dtype gw_dtype_part(gw_dtype dtype) {
    return dtype == GW_COMPLEX64 ? GW_FLOAT32 : dtype == GW_COMPLEX128 ? GW_FLOAT64 : dtype;
}

GW_INLINE int64_t gw_min(int64_t a, int64_t b) {
    return a < b ? a : b;
}

GW_INLINE int64_t gw_max(int64_t a, int64_t b) {
    return a > b ? a : b;
}

GW_INLINE int64_t gw_clamp(int64_t value, int64_t low, int64_t high) {
    return gw_min(gw_max(value, low), high);
}

/* For count >= 0 and step > 0. */
GW_INLINE int64_t gw_divide_up(int64_t count, int64_t step) {
    return (count + step - 1) / step;
}

GW_INLINE int64_t gw_round_up(int64_t count, int64_t step) {
    return gw_divide_up(count, step) * step;
}

#ifdef __cplusplus
}
#endif

#endif
