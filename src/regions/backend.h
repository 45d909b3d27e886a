/* The seam between the regions' front end and its back ends, which see only arrays in C order. */
#ifndef GW_REGIONS_BACKEND_H
#define GW_REGIONS_BACKEND_H

#include "regions/envelope.h"
#include "regions/tally.h"
#include "runtime/job.h"

typedef struct gw_regions_backend {
    /* Each operation is given a workspace of the size that it asks for. `runs` is for what depends
     * on the values, and `count` may be NULL. */
    int64_t (*label_bytes)(const gw_job *job, const gw_labelling *work);
    gw_status (*label)(gw_job *job, const gw_labelling *work, void *workspace, gw_buffer *runs,
                       int64_t *count);

    int64_t (*distance_bytes)(const gw_job *job, const gw_transform *work);
    gw_status (*distance)(gw_job *job, const gw_transform *work, void *workspace);

    /* Sets `copies` and `only_common`. */
    void (*choose_copies)(const gw_job *job, gw_tally *tally);
    /* Goes over the cells, then settles each label. The first sweep clears the words. */
    gw_status (*sweep)(gw_job *job, const gw_tally *tally, gw_sweep sweep);
} gw_regions_backend;

GW_INLINE int64_t gw_tally_bytes(const gw_tally *tally) {
    const int64_t records = tally->count + (tally->copies - 1) * gw_copied_records(tally);
    return (GW_HEAD_WORDS + records * tally->record_words) * 8;
}

/* Parts a workspace. With a NULL `base` it only adds up the sizes. */
typedef struct gw_carving {
    char *base;
    int64_t bytes;
} gw_carving;

static inline void *gw_carve(gw_carving *carving, int64_t count, int64_t item_bytes) {
    const int64_t start = carving->bytes;
    carving->bytes += gw_round_up(count * item_bytes, 256);
    return carving->base ? carving->base + start : NULL;
}

GW_BEGIN_C

extern const gw_regions_backend gw_regions_cpu, gw_regions_cuda;

GW_END_C

#endif
