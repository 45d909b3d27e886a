/* The inside of a deconvolution plan. */
#ifndef GW_CONVOLVE_DECONVOLVE_H
#define GW_CONVOLVE_DECONVOLVE_H

#include "convolve/plan.h"

struct gw_deconvolve_plan {
    gw_convolve_plan blur;
    int64_t iterations;
    bool accelerate;
    gw_correlation_arrays arrays; /* the input is the estimate, and the output the ratio */
    gw_buffer estimate, ratio, coverage, one, latest, levels;
    void *cycle;     /* the back end's state for whole steps, which need no `ratio`; or NULL */
    bool correlates; /* steps without one are prepared */
    char warning[256];

    /* An array that does not fit goes in pieces, through a plan for one of them. */
    gw_pieces pieces;
    gw_reach reach[GW_MAX_AXES];
    gw_deconvolve_plan *tile;
};

/* Nesterov's, for step k = 1, 2, ... */
static inline double gw_deconvolve_momentum(int64_t k) {
    return (double)(k - 1) / (double)(k + 2);
}

/* A run on checked arrays that are not empty. `levels` is NULL, or has the input's shape. */
gw_status gw_deconvolve_run(gw_deconvolve_plan *plan, const gw_view *input, const gw_view *levels,
                            const gw_view *output, const gw_call *call);

/* ---- Tiles (deconvolve_tiles.c) ---- */

/* Sets `reach`. */
void gw_deconvolve_find_reach(gw_deconvolve_plan *plan);

/* Sets `pieces` for the job's device and, if there are any, the form of one. */
gw_status gw_deconvolve_cut(const gw_job *job, gw_deconvolve_plan *plan, gw_view *tile);

/* The job is on the host, whatever the tiles' device. */
gw_status gw_deconvolve_run_tiles(gw_job *job, gw_deconvolve_plan *plan, const gw_view *input,
                                  const gw_view *levels, const gw_view *output);

#endif
