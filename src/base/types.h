/* The element types and their traits. A new type is one more row of the table, and one more case
 * wherever rules/element.h reads or stores values. With a constant `dtype` each function folds to
 * a constant. */
#ifndef GW_BASE_TYPES_H
#define GW_BASE_TYPES_H

#include "base/inline.h"
#include "gridwave/core.h"

typedef enum gw_type_kind {
    GW_KIND_UNKNOWN,
    GW_KIND_BOOL,
    GW_KIND_UNSIGNED,
    GW_KIND_SIGNED,
    GW_KIND_FLOAT,
    GW_KIND_COMPLEX
} gw_type_kind;

typedef struct gw_traits {
    gw_type_kind kind;
    int bytes;
    int fraction_bits; /* of a floating-point type, without the leading 1 */
    gw_dtype real;     /* the type of its arithmetic, and the usual type of a real result */
} gw_traits;

/* The real types: ROW(dtype, NumPy's name, the fields of gw_traits) */
#define GW_TYPE_TABLE(ROW)                                                                         \
    ROW(GW_BOOL, "bool", GW_KIND_BOOL, 1, 0, GW_FLOAT32)                                           \
    ROW(GW_UINT8, "uint8", GW_KIND_UNSIGNED, 1, 0, GW_FLOAT32)                                     \
    ROW(GW_INT8, "int8", GW_KIND_SIGNED, 1, 0, GW_FLOAT32)                                         \
    ROW(GW_UINT16, "uint16", GW_KIND_UNSIGNED, 2, 0, GW_FLOAT32)                                   \
    ROW(GW_INT16, "int16", GW_KIND_SIGNED, 2, 0, GW_FLOAT32)                                       \
    ROW(GW_UINT32, "uint32", GW_KIND_UNSIGNED, 4, 0, GW_FLOAT64)                                   \
    ROW(GW_INT32, "int32", GW_KIND_SIGNED, 4, 0, GW_FLOAT64)                                       \
    ROW(GW_UINT64, "uint64", GW_KIND_UNSIGNED, 8, 0, GW_FLOAT64)                                   \
    ROW(GW_INT64, "int64", GW_KIND_SIGNED, 8, 0, GW_FLOAT64)                                       \
    ROW(GW_FLOAT16, "float16", GW_KIND_FLOAT, 2, 10, GW_FLOAT32)                                   \
    ROW(GW_FLOAT32, "float32", GW_KIND_FLOAT, 4, 23, GW_FLOAT32)                                   \
    ROW(GW_FLOAT64, "float64", GW_KIND_FLOAT, 8, 52, GW_FLOAT64)                                   \
    ROW(GW_BFLOAT16, "bfloat16", GW_KIND_FLOAT, 2, 7, GW_FLOAT32)

/* Back ends never see these, which the front ends take apart (runtime/parts.h). */
#define GW_COMPLEX_TABLE(ROW)                                                                      \
    ROW(GW_COMPLEX64, "complex64", GW_KIND_COMPLEX, 8, 23, GW_FLOAT32)                             \
    ROW(GW_COMPLEX128, "complex128", GW_KIND_COMPLEX, 16, 52, GW_FLOAT64)

/* The labels that complete a switch on the real types. */
#define GW_CASES_NOT_REAL                                                                          \
    case GW_DTYPE_DEFAULT:                                                                         \
    case GW_COMPLEX64:                                                                             \
    case GW_COMPLEX128

GW_INLINE gw_traits gw_traits_of(gw_dtype dtype) {
#define GW_TRAITS_CASE(type, name, ...)                                                            \
    case type: {                                                                                   \
        const gw_traits traits = {__VA_ARGS__};                                                    \
        return traits;                                                                             \
    }
    switch (dtype) {
        GW_TYPE_TABLE(GW_TRAITS_CASE)
        GW_COMPLEX_TABLE(GW_TRAITS_CASE)
    case GW_DTYPE_DEFAULT: break;
    }
#undef GW_TRAITS_CASE
    const gw_traits none = {GW_KIND_UNKNOWN, 0, 0, GW_DTYPE_DEFAULT};
    return none;
}

GW_INLINE bool gw_dtype_is_known(gw_dtype dtype) {
    return gw_traits_of(dtype).kind != GW_KIND_UNKNOWN;
}

GW_INLINE bool gw_dtype_is_float(gw_dtype dtype) {
    return gw_traits_of(dtype).kind == GW_KIND_FLOAT;
}

/* Of a known type. */
GW_INLINE int gw_element_size(gw_dtype dtype) {
    const int bytes = gw_traits_of(dtype).bytes;
    if (bytes == 0)
        __builtin_unreachable();
    return bytes;
}

/* The arithmetic from an input to an output type, which may be GW_DTYPE_DEFAULT: float64 if either
 * needs it. */
GW_INLINE gw_dtype gw_compute_type(gw_dtype input, gw_dtype output) {
    return gw_traits_of(output).real == GW_FLOAT64 ? GW_FLOAT64 : gw_traits_of(input).real;
}

#endif
