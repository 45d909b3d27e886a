/* The part that every sampling plan and texture shares: checked options, a device, and buffers. */
#ifndef GW_SAMPLE_SAMPLER_H
#define GW_SAMPLE_SAMPLER_H

#include "gridwave/sample.h"
#include "runtime/pieces.h"
#include "sample/backend.h"

typedef struct gw_sampler {
    gw_context *context;
    gw_view like;
    gw_axes axes;
    gw_device device;
    gw_sampling work; /* complete but for the stacks and what depends on their types */
    gw_buffer input, output, coords, picks, matrices, scratch;
} gw_sampler;

/* Matrices on the host. Starts zeroed. */
typedef struct gw_matrix_list {
    const char *name; /* of the argument that they came from */
    int dims;         /* 2 or 3 */
    gw_view leading;  /* the shape of the list */
    gw_matrix *matrix;
} gw_matrix_list;

struct gw_warp_plan {
    gw_sampler sampler;
    gw_view output;      /* its shape */
    gw_matrix_list list; /* kept for pieces, each of which shifts the matrices */
    gw_pieces pieces;
};

/* Runs checked arrays in pieces if they call for any, and then sets `done`. */
gw_status gw_warp_in_pieces(gw_job *job, gw_warp_plan *plan, const gw_piece_arrays *arrays,
                            bool *done);

/* Checks the options for work along `dims` axes of arrays like `like`. */
gw_status gw_sampler_init(gw_sampler *sampler, gw_context *context, const gw_view *like, int dims,
                          const gw_sample_options *options, gw_boundary usual);
void gw_sampler_release(gw_sampler *sampler);
size_t gw_sampler_bytes(const gw_sampler *sampler);

/* Refuses `outputs` cells from an input that has none, and chooses the device. `in_pieces` says
 * that the work need not fit there at once. */
gw_status gw_sampler_place(gw_sampler *sampler, int64_t outputs, bool in_pieces);

/* Checks that `output` differs from the input only along the axes worked on. */
gw_status gw_sampler_check_grid(const gw_sampler *sampler, const gw_view *output);

/* Checks a run's arrays against the plan. */
gw_status gw_sampler_check_run(const gw_sampler *sampler, const gw_view *input,
                               const gw_view *output, int ndim, const int64_t *shape);

/* Brings the input to the job's device, as work.input. */
gw_status gw_sampler_stage(gw_job *job, gw_sampler *sampler, const gw_view *input);

/* The type of the arithmetic. */
gw_dtype gw_sampler_real(const gw_sampler *sampler, const gw_view *output);

/* Run the back end on work.input, with checked arrays on any device. `picks` has the points' shape;
 * it and `mask` may be NULL. */
gw_status gw_sampler_points(gw_job *job, gw_sampler *sampler, const gw_view *coords,
                            const gw_view *picks, const gw_view *output);
gw_status gw_sampler_warp(gw_job *job, gw_sampler *sampler, const gw_view *output,
                          const gw_view *mask);

/* Checks `coords`, and gives the shape of the output: the layers' axes, if wanted, and then the
 * points'. */
gw_status gw_points_shape(const gw_view *input, const gw_axes *axes, const gw_view *coords,
                          bool with_layers, int *ndim, int64_t shape[GW_MAX_AXES]);

/* The shape of the axes of `view` that are not among the resolved `axes`. */
gw_view gw_layers_shape(const gw_view *view, const gw_axes *axes);

gw_matrix gw_matrix_identity(void);

/* These make a list, which gw_matrix_list_release() must follow even after a failure. */
gw_status gw_matrix_list_read(gw_context *context, const gw_view *matrix, const gw_call *call,
                              gw_matrix_list *list);
gw_status gw_matrix_list_from_offsets(gw_context *context, const gw_view *offsets,
                                      const gw_call *call, gw_matrix_list *list);
void gw_matrix_list_release(gw_matrix_list *list);

/* Turns matrices between normalized (y, x) coordinates into ones between pixels. */
void gw_matrix_list_to_pixels(gw_matrix_list *list, const int64_t input[2],
                              const int64_t output[2]);

/* The list's shape broadcast to the layers of `output`, with strides in matrices. */
gw_status gw_matrix_list_spread(const gw_matrix_list *list, const gw_view *output,
                                const gw_axes *axes, gw_view *spread);

/* Gives each layer its matrix, for outputs like `output`. */
gw_status gw_sampler_set_matrices(const gw_job *job, gw_sampler *sampler,
                                  const gw_matrix_list *list, const gw_view *output);

#endif
