#include "support/elements.h"

#include <math.h>
#include <string.h>

static bool is_signed(gw_dtype dtype) {
    return dtype == GW_INT8 || dtype == GW_INT16 || dtype == GW_INT32 || dtype == GW_INT64;
}

/* A float of 16 bits, `digits` of them in its fraction. */
static uint64_t encode_half(double value, int digits) {
    const int least = 2 - (1 << (14 - digits)), infinity = 0x8000 - (1 << digits);
    const uint64_t sign = signbit(value) ? 0x8000 : 0;
    if (!isfinite(value))
        return sign | infinity | (isnan(value) ? 1 << (digits - 1) : 0);
    const int exponent = fabs(value) < ldexp(1, least) ? least : ilogb(value);
    /* A carry out of the fraction raises the exponent, as it should. */
    const double bits =
        ldexp(exponent - least, digits) + nearbyint(ldexp(fabs(value), digits - exponent));
    return sign | (uint64_t)fmin(bits, infinity);
}

static double decode_half(uint64_t bits, int digits) {
    const int top = 0x7fff >> digits, bias = top / 2, one = 1 << digits;
    const int exponent = (int)(bits >> digits) & top, fraction = (int)bits & (one - 1);
    const double magnitude = exponent == top ? (fraction ? NAN : INFINITY)
                             : exponent      ? ldexp(one + fraction, exponent - bias - digits)
                                             : ldexp(fraction, 1 - bias - digits);
    return bits & 0x8000 ? -magnitude : magnitude;
}

uint64_t test_encode(double value, gw_dtype dtype) {
    if (dtype == GW_FLOAT16 || dtype == GW_BFLOAT16)
        return encode_half(value, dtype == GW_FLOAT16 ? 10 : 7);
    if (dtype == GW_FLOAT32)
        return (union {
                   float value;
                   uint32_t bits;
               }){(float)value}
            .bits;
    if (dtype == GW_FLOAT64)
        return (union {
                   double value;
                   uint64_t bits;
               }){value}
            .bits;
    const int digits = dtype == GW_BOOL ? 1 : 8 * (int)gw_dtype_size(dtype) - is_signed(dtype);
    const double limit = ldexp(1, digits), whole = isnan(value) ? 0 : nearbyint(value);
    if (whole >= limit)
        return UINT64_MAX >> (64 - digits);
    if (whole >= 0)
        return (uint64_t)whole;
    return is_signed(dtype) ? (uint64_t)(int64_t)fmax(whole, -limit) : 0;
}

double test_decode(uint64_t bits, gw_dtype dtype) {
    const int unused = 64 - 8 * (int)gw_dtype_size(dtype);
    if (dtype == GW_FLOAT16 || dtype == GW_BFLOAT16)
        return decode_half(bits, dtype == GW_FLOAT16 ? 10 : 7);
    if (dtype == GW_FLOAT32)
        return (union {
                   uint32_t bits;
                   float value;
               }){(uint32_t)bits}
            .value;
    if (dtype == GW_FLOAT64)
        return (union {
                   uint64_t bits;
                   double value;
               }){bits}
            .value;
    return is_signed(dtype) ? (double)((int64_t)(bits << unused) >> unused) : (double)bits;
}
