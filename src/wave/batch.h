/* The inside of a batch: a simulation that takes the shots a group at a time. */
#ifndef GW_WAVE_BATCH_H
#define GW_WAVE_BATCH_H

#include "wave/simulation.h"

/* A gradient cuts the run into segments, and has the history of one at a time. It gets that of an
 * earlier one by stepping forward again, from rest or from a checkpoint. */
typedef struct gw_wave_schedule {
    int64_t rows; /* of a segment's history */
    int64_t segments, slots;
    int64_t sweeps; /* 0 if nothing fits */
} gw_wave_schedule;

/* One call on a batch. */
typedef struct gw_wave_pass {
    gw_job job, reporter; /* only the second has the progress callback */
    gw_wave_results results;
    const gw_view *given; /* observed traces or a cotangent; NULL for a forward run */
    bool subtracts;
    bool keeps; /* the history */
    gw_wave_group group;
    double sum;
    double *wavelet; /* the gradient so far, or NULL */
    /* The model's gradients that are wanted, and so far, those of broadcast arrays, on the host. */
    const gw_view *gradients[GW_WAVE_PROPERTIES];
    double *reduced[GW_WAVE_PROPERTIES];
} gw_wave_pass;

struct gw_wave_batch {
    gw_wave_simulation wave;
    gw_wave_values values;
    gw_view wavelet_form; /* the wavelet's shape */
    gw_wave_gradient_options options;
    gw_wave_group loaded; /* whose tables are on the device; its count is -1 for none */
    gw_wave_schedule schedule;
    int64_t *saved; /* the segment at whose start each checkpoint was taken */
    int64_t saves;
    bool held; /* the loaded group has run forward, and the last segment's history is there */
    gw_wave_loaded adjoint;
    gw_buffer traces, given, trace_sums, history, checkpoints, illumination;
    gw_buffer gradient[GW_WAVE_PROPERTIES];
};

/* The model's shape, after an axis of `shots` if `with_shots`. Returns the number of axes. */
static inline int gw_wave_model_shape(const gw_wave_grid *grid, bool with_shots, int64_t shots,
                                      int64_t shape[4]) {
    shape[0] = shots;
    gw_wave_shape(grid->ndim, grid->model, shape + with_shots);
    return grid->ndim + with_shots;
}

static inline int64_t gw_wave_nodes(const gw_wave_grid *grid) {
    return (int64_t)grid->model[GW_Z] * grid->model[GW_Y] * grid->model[GW_X];
}

/* Whether one group has all the shots. */
static inline bool gw_wave_one_group(const gw_wave_batch *batch) {
    return batch->values.extent.shots > 0 && batch->wave.group >= batch->values.extent.shots;
}

/* The cells of one row of the history. The fields follow the rest. */
static inline int64_t gw_wave_history_pitch(const gw_wave_simulation *wave) {
    const gw_wave_grid *grid = &wave->grid;
    const int64_t fields = wave->group * gw_wave_kept_field_cells(grid) + grid->reach * grid->plane;
    return wave->group * gw_wave_kept_cells(grid) + (wave->for_density ? fields : 0);
}

/* The group's part of an array that has an axis of shots in a batch. */
static inline gw_view gw_wave_part(const gw_wave_batch *batch, const gw_view *all,
                                   gw_wave_group group) {
    return batch->values.extent.batched ? gw_view_planes(all, group.first, group.count) : *all;
}

/* ---- schedule.c ---- */

/* A gw_wave_fitter, whose data is the batch: sets the size of a group, and the schedule. */
gw_status gw_wave_fit_batch(gw_wave_simulation *wave, const gw_job *job, void *data);

/* To go back through `segments` from a known state, how many to step over before a checkpoint. */
int64_t gw_wave_segments_to_skip(int64_t segments, int64_t free_slots);

/* ---- totals.c: the illumination and the model's gradients, summed over a call's shots ---- */

/* After a failure too, the caller frees the pass's `reduced`. */
gw_status gw_wave_begin_totals(gw_wave_batch *batch, gw_wave_pass *pass);

/* Each takes in the group that has just run. */
gw_status gw_wave_add_energies(gw_wave_batch *batch, gw_wave_pass *pass);
gw_status gw_wave_add_images(gw_wave_batch *batch, gw_wave_pass *pass);

gw_status gw_wave_write_totals(gw_wave_batch *batch, gw_wave_pass *pass);

/* ---- gradient.c. Shares are of the group's work. ---- */

/* Sets the part of the call's progress that the next steps report. */
void gw_wave_report_between(const gw_wave_batch *batch, gw_wave_pass *pass, double from, double to);

/* Runs the loaded group to its end, laying checkpoints and keeping the last segment's history. */
gw_status gw_wave_sweep_forward(gw_wave_batch *batch, gw_wave_pass *pass, double share);

/* From dense cotangents of the traces, leaves the images, and adds to the wavelet's gradient. */
gw_status gw_wave_sweep_back(gw_wave_batch *batch, gw_wave_pass *pass, const gw_view *cotangent,
                             double share_done);

#endif
