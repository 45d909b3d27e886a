/* Index arithmetic. */
#ifndef GW_BASE_INTEGER_H
#define GW_BASE_INTEGER_H

#include "base/inline.h"

#include <stdint.h>

#define GW_COUNT_OF(array) ((int)(sizeof(array) / sizeof((array)[0])))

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

#endif
