/* What the front ends ask of a device. Scans are never empty, and all pointers are the device's. */
#ifndef GW_HISTOGRAM_BACKEND_H
#define GW_HISTOGRAM_BACKEND_H

#include "histogram/curves.h"
#include "histogram/scan.h"
#include "runtime/job.h"

/* The results: aligned, native int64 or float64, with the bins or tallies along x. */
typedef struct gw_tallies {
    gw_stack counts, outside; /* outside.data may be NULL */
    bool stale;               /* they are to be zeroed before anything is added */
} gw_tallies;

typedef struct gw_histogram_backend {
    /* Zeroes the results. */
    gw_status (*clear)(const gw_job *job, const gw_tallies *tallies);
    /* Adds each value, or its paired weight, to the results. `scratch` is kept between calls. */
    gw_status (*count)(gw_job *job, const gw_scan *scan, const gw_binning *binning,
                       const gw_tallies *tallies, gw_buffer *scratch);
    /* Lowers keys[0] and raises keys[1] to the order keys of the finite values of all layers. */
    gw_status (*extremes)(gw_job *job, const gw_scan *scan, uint64_t *keys);
    /* The room that `sort` needs for up to this many layers. */
    gw_status (*sort_bytes)(gw_dtype dtype, int64_t layers, int64_t cells, int64_t *bytes);
    /* Sorts each layer's order keys in `room`, and sets the curves' `sorted` and `valid`. */
    gw_status (*sort)(gw_job *job, const gw_scan *scan, const gw_buffer *room, gw_curves *curves);
    /* Finds the percentiles' next digits, the shares, or the thresholds of narrow integers. */
    gw_status (*fit)(gw_job *job, const gw_curves *curves);
    /* Stores each value's share of the white in the paired array. */
    gw_status (*map)(gw_job *job, const gw_scan *scan, const gw_curves *curves);
} gw_histogram_backend;

GW_BEGIN_C
extern const gw_histogram_backend gw_histogram_cpu, gw_histogram_cuda;
GW_END_C

/* Equalizes one layer, sorting no more than curves->entries of its keys at once, in `room`. The
 * scans are those that fitting and mapping would take. */
gw_status gw_cpu_equalize_in_bands(gw_job *job, const gw_scan *read, const gw_scan *written,
                                   const gw_curves *curves, const gw_buffer *room,
                                   gw_buffer *scratch);

/* Where a layer's slot is kept; NULL if it is not. */
GW_INLINE void *gw_slot_address(const gw_tallies *tallies, int64_t layer, int slot) {
    const int bins = (int)tallies->counts.size[GW_X];
    const bool is_bin = slot >= 1 && slot <= bins;
    const gw_stack *stack = is_bin ? &tallies->counts : &tallies->outside;
    const int x = is_bin ? slot - 1 : slot == 0 ? GW_OUTSIDE_BELOW : slot - bins;
    if (!stack->data)
        return NULL;
    return stack->data + x * stack->stride[GW_X] +
           gw_item_offset(stack->layer_size, stack->layer_stride, 0, stack->layer_axes, layer);
}

#endif
