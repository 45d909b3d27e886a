/* A registration plan, as its front end's files share it. */
#ifndef GW_REGISTER_PLAN_H
#define GW_REGISTER_PLAN_H

#include "gridwave/register.h"
#include "register/backend.h"

enum {
    GW_MOST_LEVELS = 24
};

/* Some frames at every level. Level 0 is the frames themselves, on the plan's device. */
typedef struct gw_pyramid {
    gw_view frames;
    gw_stack level[GW_MOST_LEVELS];
    gw_buffer staged, halved;
    gw_buffer sides; /* on the host: each layer's centre and scale; a flat frame's scales are 0 */
} gw_pyramid;

/* One frame's search, in cells of level 0: its content lies `shift` on from the reference's. */
typedef struct gw_match {
    const gw_pyramid *pyramid[2];
    int64_t frame[2]; /* in the pyramids */
    double shift[3];
    double best[3], variance; /* of the best level so far */
    bool settled, finished;   /* with this level; with all */
} gw_match;

struct gw_register_plan {
    gw_context *context;
    gw_device device;
    const gw_register_backend *backend;
    gw_view like;
    gw_dtype reference_dtype; /* GW_DTYPE_DEFAULT without an array */
    gw_register_options options;
    gw_axes moving;  /* the options' axes, less any that is better taken as layers */
    double limit[3]; /* of a shift along (z, y, x) */
    int64_t layers;  /* of one frame */
    int top;         /* the last level: 1 or more */
    int64_t size[GW_MOST_LEVELS][3];
    double spacing[GW_MOST_LEVELS][3]; /* of a level's cells, in those of level 0 */
    gw_register_room room;
    gw_pyramid reference, batch;
    gw_buffer staged_pairs, mean;
    gw_buffer pairs, matches, fetched, shifts, flat; /* on the host */
};

/* ---- pyramid.c ---- */

/* Sets the levels and the search from the plan's axes and limits. */
void gw_pyramid_design(gw_register_plan *plan);

/* Of the levels above 0, for one frame. */
int64_t gw_pyramid_bytes(const gw_register_plan *plan);

gw_status gw_pyramid_build(gw_job *job, gw_register_plan *plan, const gw_view *frames,
                           gw_pyramid *pyramid);
bool gw_pyramid_is_flat(const gw_register_plan *plan, const gw_pyramid *pyramid, int64_t frame);

/* gw_buffer_reserve() on the host, whatever the job's device. */
gw_status gw_register_reserve_host(const gw_job *job, gw_buffer *buffer, int64_t count,
                                   int64_t item_bytes);

/* Waits for a back end's results, and points to them on the host. */
gw_status gw_register_fetch(gw_job *job, gw_register_plan *plan, int64_t bytes,
                            const void **results);

/* ---- match.c ---- */

/* Finds the `best` of matches whose pyramids and frames are set, and whose other fields are 0. */
gw_status gw_match_all(gw_job *job, gw_register_plan *plan, gw_match *matches, int64_t count);

/* ---- series.c ---- */

/* Fills plan->shifts with (z, y, x) for each frame, as gw_shift() takes them, and plan->flat. */
gw_status gw_register_series(gw_job *job, gw_register_plan *plan, const gw_view *frames,
                             const gw_view *reference);

#endif
