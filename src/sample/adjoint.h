/* What the transposes of sampling hand to a back end. In their gw_sampling, `output` is the
 * cotangent, which is read. */
#ifndef GW_SAMPLE_ADJOINT_H
#define GW_SAMPLE_ADJOINT_H

#include "sample/backend.h"

/* Where the gradient in the positions goes. */
typedef struct gw_slopes {
    gw_stack coords; /* for a map: laid out as its coordinates, and summed over the layers */
    bool last_row;   /* for matrices: they have a homogeneous row, so that needs a gradient too */
    bool adds;       /* to what the call before left, for the second part of complex data */
    /* For matrices, the back end reserves and fills a list of partial sums, each a gw_matrix, and
     * sets how many follow one another for each run of layers that share a matrix. */
    gw_buffer *partials;
    int64_t each;
} gw_slopes;

/* Sums those into the gradient of a caller's matrices or offsets. */
typedef struct gw_collection {
    const gw_matrix *partials;
    int64_t each;
    /* The runs of layers, as the addresses of stacks whose cells are bytes and whose data is
     * `partials`: one for each of the caller's matrices, and those that it is broadcast to. */
    gw_stack own, repeats;
    gw_stack gradient; /* a layer for each matrix */
    int dims;
    bool are_offsets;
} gw_collection;

typedef struct gw_adjoint_backend {
    /* Writes work->input: each cell the sum of the cotangents that it has a weight in. That
     * stack is all or part of `whole`, whose other cells may be set to 0. */
    gw_status (*spread)(gw_job *job, const gw_sampling *work, const gw_view *whole,
                        bool deterministic, gw_buffer *scratch);
    gw_status (*slopes)(gw_job *job, const gw_sampling *work, gw_slopes *to, gw_buffer *scratch);
    gw_status (*collect)(gw_job *job, const gw_collection *sums);
    bool spreads_to_any; /* otherwise `whole` is of the arithmetic's type, and has no gaps */
} gw_adjoint_backend;

GW_BEGIN_C
extern const gw_adjoint_backend gw_adjoint_cpu, gw_adjoint_cuda;
GW_END_C

/* The runs of layers that have a matrix each. */
GW_INLINE int64_t gw_matrix_runs(const gw_sampling *work) {
    return work->matrices.table ? work->output.layers / work->matrices.layers_each : 1;
}

/* The first partial sum of one of a matrix's repeats. */
GW_INLINE const gw_matrix *gw_collection_run(const gw_collection *sums, int64_t matrix,
                                             int64_t repeat) {
    const int64_t run = (gw_stack_layer(&sums->own, matrix) - sums->own.data) +
                        (gw_stack_layer(&sums->repeats, repeat) - sums->repeats.data);
    return sums->partials + run * sums->each;
}

/* Stores one entry of a matrix's gradient, from the sum of its partial sums. */
GW_INLINE void gw_collection_store(const gw_collection *sums, int64_t matrix, int row, int column,
                                   const gw_matrix *sum) {
    const gw_stack *to = &sums->gradient;
    const int first = 3 - sums->dims;
    gw_store_double(gw_stack_layer(to, matrix) + gw_stack_offset(to, 0, row, column), to->dtype,
                    to->swapped,
                    sums->are_offsets ? 0 - sum->at[first + column][GW_W]
                                      : sum->at[first + row][first + column]);
}

#endif
