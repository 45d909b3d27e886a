/* The inside of a plan of binary morphology. */
#ifndef GW_REGIONS_BINARY_PLAN_H
#define GW_REGIONS_BINARY_PLAN_H

#include "gridwave/binary.h"
#include "regions/plan.h"

/* A structure on the host, with an axis for each of the array's. */
typedef struct gw_stamp {
    double *cells; /* owned; NULL if all count */
    int64_t size[GW_MAX_AXES], anchor[GW_MAX_AXES];
} gw_stamp;

/* The strings of bits. Steps go from one of the first two to the other. */
enum {
    GW_STRING_EVEN,
    GW_STRING_ODD,
    GW_STRING_MOVABLE,
    GW_STRING_SPARE /* and those after it */
};

/* A step, as it goes from the even string to the odd one, and how often it is taken. */
typedef struct gw_phase {
    int64_t first_fold, end_fold, steps;
} gw_phase;

struct gw_binary_plan {
    gw_regions_plan staging;
    gw_device device;
    gw_binary_kind kind;
    bool border, masked;

    /* If a connectivity describes the structure, work until stable is done by labelling. */
    gw_regions_plan *labelling;

    gw_bit_rows rows;            /* of the even string */
    int64_t stride[GW_MAX_AXES]; /* bits along each of the array's axes */
    int64_t margin, body, pitch; /* a string has its rows in the body, after a margin */
    int strings;
    gw_buffer bits;

    gw_bit_fold *folds;
    int64_t fold_count, fold_room;
    gw_phase phases[2];
    int phase_count;
};

/* Where a string starts. The bits before the first are the back end's. */
static inline int64_t gw_string_start(const gw_binary_plan *plan, int string) {
    return GW_FOLD_BITS + string * plan->pitch;
}

/* Lays out the strings, and writes the folds. `misses` is used only by its own kind. */
gw_status gw_binary_design(gw_binary_plan *plan, gw_stamp *stamp, const gw_stamp *misses,
                           int64_t steps);

#endif
