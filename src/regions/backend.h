/* The seam between the regions' front end and its back ends, which see only arrays in C order. */
#ifndef GW_REGIONS_BACKEND_H
#define GW_REGIONS_BACKEND_H

#include "regions/bit_folds.h"
#include "regions/corner.h"
#include "regions/settle.h"
#include "runtime/job.h"

typedef struct gw_regions_backend {
    /* Each operation is given a workspace of the size that it asks for. `runs` is for what depends
     * on the values, and `count` may be NULL. */
    int64_t (*label_bytes)(const gw_job *job, const gw_labelling *work);
    gw_status (*label)(gw_job *job, const gw_labelling *work, void *workspace, gw_buffer *runs,
                       int64_t *count);

    int64_t (*distance_bytes)(const gw_job *job, const gw_transform *work);
    gw_status (*distance)(gw_job *job, const gw_transform *work, void *workspace);
    gw_status (*from_corner)(gw_job *job, const gw_cornering *corner);

    /* Sets `copies` and `only_common`. */
    void (*choose_copies)(const gw_job *job, gw_tally *tally);
    /* Goes over the cells, then settles each label. The first sweep clears the words. */
    gw_status (*sweep)(gw_job *job, const gw_tally *tally, gw_sweep sweep);

    /* Binary morphology in `bits`, which starts zeroed. Unpacking writes bytes to the mask's data.
     */
    gw_status (*pack)(gw_job *job, const gw_bit_rows *rows, void *bits);
    gw_status (*unpack)(gw_job *job, const gw_bit_rows *rows, const void *bits);
    /* A last fold sets `changed`, unless that is NULL. It may take the first word of `bits`. */
    gw_status (*fold)(gw_job *job, const gw_bit_fold *fold, void *bits, gw_bit_range *changed);
    /* Takes some of the `*steps` of a step that is one fold, and says how many. May be NULL. */
    gw_status (*fuse)(gw_job *job, const gw_bit_fold *fold, void *bits, int64_t *steps);
} gw_regions_backend;

GW_INLINE int64_t gw_tally_bytes(const gw_tally *tally) {
    const int64_t records = tally->count + (tally->copies - 1) * gw_copied_records(tally);
    return (GW_HEAD_WORDS + records * tally->record_words) * 8;
}

enum {
    GW_CARVED_BYTES = 256 /* each part is a multiple of this */
};

/* Parts a workspace. With a NULL `base` it only adds up the sizes. */
typedef struct gw_carving {
    char *base;
    int64_t bytes;
} gw_carving;

static inline void *gw_carve(gw_carving *carving, int64_t count, int64_t item_bytes) {
    const int64_t start = carving->bytes;
    carving->bytes += gw_round_up(count * item_bytes, GW_CARVED_BYTES);
    return carving->base ? carving->base + start : NULL;
}

GW_BEGIN_C

extern const gw_regions_backend gw_regions_cpu, gw_regions_cuda;

GW_END_C

#endif
