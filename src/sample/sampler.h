/* The part that every sampling plan and texture shares: checked options, a device, and buffers. */
#ifndef GW_SAMPLE_SAMPLER_H
#define GW_SAMPLE_SAMPLER_H

#include "gridwave/sample.h"
#include "runtime/parts.h"
#include "runtime/pieces.h"
#include "sample/spline.h"

typedef struct gw_sampler {
    gw_context *context;
    gw_view like;
    gw_axes axes;
    gw_device device;
    gw_sampling work; /* complete but for the stacks and what depends on their types */
    double imaginary_fill;
    bool widens;    /* the arithmetic is float64 whatever the types */
    gw_view staged; /* the input that work.input stands for */
    gw_prefilter prefilter;
    gw_prefilter imaginary_prefilter; /* where that part goes alone, under its own fill */
    gw_part part;                     /* of a complex input, that `staged` now is */
    gw_buffer input, output, coords, picks, matrices, scratch;
} gw_sampler;

/* Matrices on the host. Starts zeroed. */
typedef struct gw_matrix_list {
    bool are_offsets;  /* they came from a shift's offsets */
    int dims;          /* 1 to 3 */
    gw_view leading;   /* the shape of the list */
    gw_matrix *matrix; /* NULL if only the shape is known */
} gw_matrix_list;

struct gw_warp_plan {
    gw_sampler sampler;
    gw_view output;               /* its shape */
    gw_matrix_list own, given;    /* the plan's matrices, and the last that a run brought */
    const gw_matrix_list *loaded; /* whichever of those the sampler holds, or NULL */
    gw_pieces pieces;
};

/* Runs checked arrays in pieces if they call for any, and then sets `done`. */
gw_status gw_warp_in_pieces(gw_job *job, gw_warp_plan *plan, const gw_matrix_list *list,
                            const gw_piece_arrays *arrays, bool *done);

/* The same for checked arrays of gw_sample(). */
gw_status gw_points_in_pieces(gw_job *job, const gw_sampler *whole, const gw_view *input,
                              const gw_view *coords, const gw_view *output, bool *done);

/* What the two share. The first gives the sizes of the work, a sampler for its pieces, and the
 * cells beyond a position that count, with one for rounding. */
gw_piecework gw_sampler_piecework(const gw_sampler *whole, const gw_piece_arrays *arrays,
                                  gw_sampler *own, int *reach);

/* Sets `read`, along the axes worked on, to the cells that positions within `bounds` need. */
void gw_sampler_cover(const gw_sampler *sampler, double bounds[3][2], int reach, gw_region *read);

/* A region along z, y and x. */
typedef struct gw_piece_box {
    int64_t start[3], size[3];
} gw_piece_box;

gw_piece_box gw_sampler_box(const gw_sampler *sampler, const gw_region *region);

/* The array's axis for z, y or x; -1 for the z of layers. */
static inline int gw_sampler_axis(const gw_sampler *sampler, int along) {
    const int nth = along - (3 - sampler->axes.count);
    return nth < 0 ? -1 : sampler->axes.index[nth];
}

/* Resolves `given`, which must name one axis for each of a position's `dims` coordinates. */
gw_status gw_axes_for_positions(const gw_axes *given, int ndim, int dims, gw_axes *axes);

/* Sets the rule of `dims` axes and the other conventions of a mode, in work that has its filter. */
gw_status gw_mode_resolve(const gw_sample_options *options, int dims, gw_sampling *work);

/* Not 0 if the parts of complex data must go one at a time: the `fill` of runtime/parts.h. */
static inline double gw_sampler_parts_fill(const gw_sampler *sampler) {
    return fabs(sampler->work.border.fill) + fabs(sampler->imaginary_fill);
}

/* Checks the options for work along `dims` axes of arrays like `like`. */
gw_status gw_sampler_init(gw_sampler *sampler, gw_context *context, const gw_view *like, int dims,
                          const gw_sample_options *options, gw_boundary usual);
void gw_sampler_release(gw_sampler *sampler);
size_t gw_sampler_bytes(const gw_sampler *sampler);

/* Refuses `outputs` cells from an input that has none, and chooses the device. `in_pieces` says
 * that the work need not fit there at once. */
gw_status gw_sampler_place(gw_sampler *sampler, int64_t outputs, bool in_pieces);

/* Makes what runs on a GPU's arrays will need, so that they allocate nothing. */
gw_status gw_sampler_prepare(gw_sampler *sampler);

/* Checks that `output` differs from the input only along the axes worked on. */
gw_status gw_sampler_check_grid(const gw_sampler *sampler, const gw_view *output);

/* Checks a run's arrays against the plan. */
gw_status gw_sampler_check_run(const gw_sampler *sampler, const gw_view *input,
                               const gw_view *output, int ndim, const int64_t *shape);

/* Brings the input to the job's device, as work.input. */
gw_status gw_sampler_stage(gw_job *job, gw_sampler *sampler, const gw_view *input);

/* gw_run_parts() from that input to a staged output. */
gw_status gw_sampler_run_parts(gw_job *job, const gw_sampler *sampler, gw_part_fn *run,
                               void *operation, const gw_view *output);

/* The type of the arithmetic. */
gw_dtype gw_sampler_real(const gw_sampler *sampler, const gw_view *output);

/* That of positions from a matrix. */
static inline double gw_slack_of(gw_dtype real) {
    return real == GW_FLOAT64 ? GW_SLACK_FLOAT64 : GW_SLACK_FLOAT32;
}

/* The `run` of work that has its stacks. */
int64_t gw_sampling_layer_run(const gw_sampling *work);

/* Gives a line as many equal rows as the filter has taps. */
void gw_sampling_widen_line(gw_sampling *work);

enum {
    GW_POINT_COORDS,
    GW_POINT_OUTPUT,
    GW_POINT_PICKS,
    GW_POINT_ARRAYS
};

/* Arrays whose last `axes` axes are the points'. Without picks there are two. */
typedef struct gw_point_arrays {
    gw_view view[GW_POINT_ARRAYS];
    int count, axes;
} gw_point_arrays;

/* Joins axes, to three if they allow. A map keeps its grid where it can, since neighbours in it
 * tend to read neighbouring cells. */
void gw_points_join_axes(gw_point_arrays *points);

/* For up to three axes. */
gw_stack gw_points_stack(const gw_point_arrays *points, int array);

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

/* The same mapping, for an output whose first cell is `origin`. */
gw_matrix gw_matrix_from_origin(gw_matrix matrix, const int64_t origin[3]);

/* Whether each axis maps to itself alone, and then how. */
bool gw_matrix_by_axes(const gw_matrix *matrix, gw_axis_map along[3]);

/* Widens `bounds` to the positions of a box of cells. With a horizon inside, they have none. */
void gw_matrix_add_bounds(const gw_matrix *matrix, const int64_t start[3], const int64_t size[3],
                          double bounds[3][2]);

/* Checks the shape of matrices or offsets, and makes a list without values. */
gw_status gw_matrix_list_form(const gw_view *given, bool are_offsets, gw_matrix_list *list);

/* Also reads the values. gw_matrix_list_release() must follow, even after a failure. */
gw_status gw_matrix_list_read(gw_context *context, const gw_view *given, bool are_offsets,
                              const gw_call *call, gw_matrix_list *list);
bool gw_matrix_list_equal(const gw_matrix_list *a, const gw_matrix_list *b);
void gw_matrix_list_release(gw_matrix_list *list);

/* The list's shape broadcast to the layers of `output`, with strides in matrices. */
gw_status gw_matrix_list_spread(const gw_matrix_list *list, const gw_view *output,
                                const gw_axes *axes, gw_view *spread);

/* Drops the last axes of `spread` as far as layers share a matrix, and counts those layers. */
int64_t gw_drop_shared_axes(gw_view *spread);

/* Gives each layer its matrix, for outputs like `output`. */
gw_status gw_sampler_set_matrices(const gw_job *job, gw_sampler *sampler,
                                  const gw_matrix_list *list, const gw_view *output);

/* The same from `given`, on the job's GPU, where its values stay. `list` is its form. */
gw_status gw_sampler_queue_matrices(const gw_job *job, gw_sampler *sampler,
                                    const gw_matrix_list *list, const gw_view *given,
                                    const gw_view *output);

#endif
