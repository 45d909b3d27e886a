/* What the front ends ask of a device. Scans are never empty, and all pointers are the device's. */
#ifndef GW_HISTOGRAM_BACKEND_H
#define GW_HISTOGRAM_BACKEND_H

#include "gridwave/histogram.h"
#include "histogram/scan.h"
#include "rules/bin.h"
#include "rules/order.h"
#include "runtime/job.h"

/* The results: aligned, native int64 or float64, with the bins or tallies along x. */
typedef struct gw_tallies {
    gw_stack counts, outside; /* outside.data may be NULL */
    bool stale;               /* they are to be zeroed before anything is added */
} gw_tallies;

/* How values become shares of 0..1. */
typedef enum gw_curve_kind {
    GW_CURVE_RAMP,  /* `table` holds each layer's two doubles that become 0 and 1 */
    GW_CURVE_TABLE, /* `table` holds each layer's `entries` doubles, for whole values from `first`
                     */
    GW_CURVE_RANK   /* `table` holds each layer's `entries` sorted keys, of which `valid` count */
} gw_curve_kind;

typedef struct gw_curve {
    gw_curve_kind kind;
    const void *table;
    const int64_t *valid;
    int64_t entries;
    int first;
    double white;
} gw_curve;

typedef struct gw_histogram_backend {
    /* Zeroes the results. */
    gw_status (*clear)(const gw_job *job, const gw_tallies *tallies);
    /* Adds each value, or its paired weight, to the results. `scratch` is kept between calls. */
    gw_status (*count)(gw_job *job, const gw_scan *scan, const gw_binning *binning,
                       const gw_tallies *tallies, gw_buffer *scratch);
    /* Lowers keys[0] and raises keys[1] to the order keys of the finite values of all layers. */
    gw_status (*extremes)(gw_job *job, const gw_scan *scan, uint64_t *keys);
    /* Fills `keys` with each layer's order keys, sorted, and `valid` with how many of them count:
     * masked values and NaNs come last. A key has gw_sort_key_bytes(). */
    gw_status (*sort)(gw_job *job, const gw_scan *scan, void *keys, int64_t *valid);
    /* Stores each value's share in the paired array. */
    gw_status (*map)(gw_job *job, const gw_scan *scan, const gw_curve *curve);
} gw_histogram_backend;

GW_BEGIN_C
extern const gw_histogram_backend gw_histogram_cpu, gw_histogram_cuda;
GW_END_C

/* Where a layer's slot is kept; NULL if it is not. */
GW_INLINE void *gw_slot_address(const gw_tallies *tallies, int64_t layer, int slot) {
    const int bins = (int)tallies->counts.size[GW_X];
    const bool is_bin = slot >= 1 && slot <= bins;
    const gw_stack *stack = is_bin ? &tallies->counts : &tallies->outside;
    const int x = is_bin ? slot - 1 : slot == 0 ? GW_OUTSIDE_BELOW : slot - bins;
    if (!stack->data)
        return NULL;
    char *row = stack->layer_axes == 1 ? stack->data + layer * stack->layer_stride[0]
                                       : gw_stack_layer(stack, layer);
    return row + x * stack->stride[GW_X];
}

GW_INLINE int gw_sort_key_bytes(gw_dtype dtype) {
    return gw_element_size(dtype) == 8 ? 8 : 4;
}

/* NaN if any argument is. Halving keeps the differences of huge values finite. */
GW_INLINE double gw_ramp(double value, double low, double high) {
    const double between = (0.5 * value - 0.5 * low) / (0.5 * high - 0.5 * low);
    return value <= low ? 0 : value >= high ? 1 : between;
}

#endif
