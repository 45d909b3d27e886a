/* What the front ends hand to a back end: one pass that gives each output cell a position in the
 * input and a value there. Kernels take these structs by value. */
#ifndef GW_SAMPLE_BACKEND_H
#define GW_SAMPLE_BACKEND_H

#include "base/stack.h"
#include "rules/interpolate.h"
#include "runtime/job.h"

enum {
    GW_W = 3, /* a matrix's homogeneous row and column, after GW_Z, GW_Y and GW_X */
    /* Positions below this fit 32.32 fixed point, and their bytes along a row fit 32 bits. */
    GW_BOUNDED_REACH = 1 << 26,
    GW_TILE_OVERHANG = 64 /* cells past the output that a tile may compute and drop */
};

/* From output (z, y, x, 1) to input (z, y, x, w). For layers, z maps to itself. */
typedef struct gw_matrix {
    double at[4][4];
} gw_matrix;

/* A matrix under which each axis maps to itself, as for a zoom or a shift. Output i lies at
 * (i + before) * scale + after, less `origin`. */
typedef struct gw_axis_map {
    double before, scale, after;
    int64_t origin;
} gw_axis_map;

typedef struct gw_matrices {
    gw_matrix first;
    const gw_matrix *table; /* on the job's device; NULL if `first` serves every layer */
    int64_t layers_each;    /* consecutive layers that share a matrix */
    bool projective;
    bool keeps_planes; /* every z maps to itself */
    bool bounded;      /* affine, with every position within GW_BOUNDED_REACH */
    bool diagonal;     /* `along` says all */
    gw_axis_map along[3];
    double steepest[3][3]; /* each entry's largest magnitude in any matrix */
} gw_matrices;

/* Positions read from an array: position = coordinate * scale + shift. */
typedef struct gw_map {
    gw_stack coords; /* one layer for each axis, of the output's size; no data without a map */
    double scale[3], shift[3];
    bool scaled;    /* false if the coordinates are the positions */
    gw_stack picks; /* each point's input layer; no data if every layer is sampled */
} gw_map;

/* One number, or a table on the job's device with one for each layer. With a table, `all` is
 * neutral and serves points that have no layer. */
typedef struct gw_factor {
    double all;
    const double *each;
} gw_factor;

/* A texture in CUDA layered arrays. */
typedef struct gw_arrays gw_arrays;

typedef struct gw_sampling {
    gw_stack input, output;
    const gw_arrays *arrays; /* if set, `input` has no data */
    int dims;
    gw_interpolant filter;
    /* Cells that the input has before position 0, as a spline's coefficients do. */
    int margin[3];
    gw_dtype real; /* of the arithmetic */
    bool coarse;   /* weights as the texture units have them */
    double slack;
    gw_border border;
    gw_sample_mode mode;
    gw_limit limit[3]; /* the mode's; the same along every axis worked on */
    int pad;           /* cells that the mode adds at each end before a spline's prefilter */
    bool prefiltered;  /* the input holds a spline's coefficients */
    bool rounds_away;  /* the output holds integers, and there is a mode */
    gw_matrices matrices;
    gw_map map;
    bool scaled; /* by a texture's gain or offset, which are otherwise neutral */
    gw_factor gain, offset;
    /* Layers come in runs of this many that share their positions and are evenly spaced in both
     * stacks. Back ends work on a group from one run at a time. */
    int64_t run;
} gw_sampling;

/* The taps of one axis of a resize, on the job's device. */
typedef struct gw_window {
    int64_t first, count; /* input cells, all inside */
} gw_window;

typedef struct gw_windows {
    const gw_window *window; /* for each output cell; neither end ever moves back */
    const double *weights;   /* `pitch` for each output cell; 0 for a cell that does not count */
    int64_t pitch;
} gw_windows;

typedef struct gw_resizing {
    gw_stack input, output;
    gw_dtype real;
    gw_windows axis[3];
    gw_buffer *scratch; /* the plan's */
} gw_resizing;

/* No stack is empty. `scratch` is the plan's, for a back end to reserve as it needs. */
typedef struct gw_sample_backend {
    gw_status (*sample)(gw_job *job, const gw_sampling *work, gw_buffer *scratch);
    /* Stores whether each position is inside the input, instead of the value there. */
    gw_status (*mask)(gw_job *job, const gw_sampling *work);
    gw_status (*resize)(gw_job *job, const gw_resizing *work);
} gw_sample_backend;

GW_BEGIN_C
extern const gw_sample_backend gw_sample_cpu, gw_sample_cuda;
GW_END_C

/* The input's index of a point's first tap is its cell less this. */
GW_INLINE int gw_cells_before(const gw_sampling *work, int axis) {
    return gw_taps_before(work->filter.taps) - work->margin[axis];
}

GW_INLINE bool gw_needs_prefilter(const gw_sampling *work) {
    return work->filter.order && !work->prefiltered;
}

/* The position whose taps are read, or NaN for the fill value. No limit goes with a margin. */
GW_INLINE double gw_limit_position(const gw_sampling *work, int axis, double position) {
    return gw_apply_limit(work->limit[axis], work->border.rule[axis], work->input.size[axis],
                          position, work->slack);
}

GW_INLINE gw_matrix gw_matrix_identity(void) {
    const gw_matrix identity = {{{1, 0, 0, 0}, {0, 1, 0, 0}, {0, 0, 1, 0}, {0, 0, 0, 1}}};
    return identity;
}

/* Enters one number of a caller's matrix, or of a row of offsets. */
GW_INLINE void gw_matrix_set(gw_matrix *matrix, int dims, bool are_offsets, int row, int column,
                             double value) {
    if (are_offsets)
        matrix->at[3 - dims + column][GW_W] = -value;
    else
        matrix->at[3 - dims + row][3 - dims + column] = value;
}

/* Turns a matrix between normalized (y, x) coordinates into one between the pixels of two sizes. */
GW_INLINE void gw_matrix_to_pixels(gw_matrix *matrix, const int64_t input[3],
                                   const int64_t output[3]) {
    double(*at)[4] = matrix->at;
    for (int row = GW_Y; row <= GW_W; row++) { /* u = (x + 0.5) / n in the output */
        at[row][GW_Y] /= (double)output[GW_Y];
        at[row][GW_X] /= (double)output[GW_X];
        at[row][GW_W] += (at[row][GW_Y] + at[row][GW_X]) / 2;
    }
    for (int row = GW_Y; row <= GW_X; row++) /* x = u * n - 0.5 in the input */
        for (int column = GW_Y; column <= GW_W; column++)
            at[row][column] = at[row][column] * (double)input[row] - at[GW_W][column] / 2;
}

GW_INLINE const gw_matrix *gw_layer_matrix(const gw_matrices *matrices, int64_t layer) {
    if (!matrices->table)
        return &matrices->first;
    return &matrices->table[matrices->layers_each == 1 ? layer : layer / matrices->layers_each];
}

GW_INLINE double gw_matrix_row(const gw_matrix *matrix, int row, double z, double y, double x) {
    const double *at = matrix->at[row];
    return at[GW_Z] * z + at[GW_Y] * y + at[GW_W] + at[GW_X] * x;
}

/* How the runs of layers are cut into groups, and the layers of one group. */
typedef struct gw_grouping {
    int size;
    int64_t per_run, count;
} gw_grouping;

typedef struct gw_group {
    int64_t first;
    int layers;
} gw_group;

GW_INLINE gw_grouping gw_group_layers(const gw_sampling *work, int most) {
    const int64_t per_run = gw_divide_up(work->run, most);
    const gw_grouping grouping = {(int)gw_divide_up(work->run, per_run), per_run,
                                  work->output.layers / work->run * per_run};
    return grouping;
}

GW_INLINE gw_group gw_group_at(const gw_sampling *work, const gw_grouping *grouping,
                               int64_t index) {
    /* The usual cases spare a GPU the division. */
    const int64_t run = index < grouping->per_run ? 0
                        : grouping->per_run == 1  ? index
                                                  : index / grouping->per_run;
    const int64_t within = (index - run * grouping->per_run) * grouping->size;
    const gw_group group = {run * work->run + within,
                            (int)gw_min(grouping->size, work->run - within)};
    return group;
}

/* Where the map holds the coordinates along `axis`. */
GW_INLINE const char *gw_map_axis(const gw_sampling *work, int axis) {
    return work->map.coords.data + (axis - (3 - work->dims)) * work->map.coords.layer_stride[0];
}

/* One output cell's position along one axis, the slow way. */
GW_INLINE double gw_position(const gw_sampling *work, const gw_matrix *matrix, int axis, int64_t z,
                             int64_t y, int64_t x) {
    const gw_stack *coords = &work->map.coords;
    if (coords->data) {
        const char *at = gw_map_axis(work, axis) + gw_stack_offset(coords, z, y, x);
        return gw_load_double(at, coords->dtype, coords->swapped) * work->map.scale[axis] +
               work->map.shift[axis];
    }
    const double position = gw_matrix_row(matrix, axis, (double)z, (double)y, (double)x);
    if (!work->matrices.projective)
        return position;
    return position * (1 / gw_matrix_row(matrix, GW_W, (double)z, (double)y, (double)x));
}

/* The input layer that a point picks, or GW_OUTSIDE. */
GW_INLINE int64_t gw_picked_layer(const gw_sampling *work, int64_t z, int64_t y, int64_t x) {
    const gw_stack *picks = &work->map.picks;
    const double layer =
        gw_load_double(picks->data + gw_stack_offset(picks, z, y, x), picks->dtype, picks->swapped);
    return layer >= 0 && layer < (double)work->input.layers ? (int64_t)layer : GW_OUTSIDE;
}

/* How many output cells of a row, from 1 to `most`, read no more than `stretch` input columns. */
GW_INLINE int gw_stretch_cells(const gw_resizing *work, int stretch, int most) {
    const int64_t room = stretch - work->axis[GW_X].pitch;
    return (int)gw_clamp(gw_max(room, 0) * work->output.size[GW_X] / work->input.size[GW_X], 1,
                         most);
}

/* If both stacks are layers whose rows are unbroken runs of cells, the colours that alternate in
 * those, or 1 for none. Otherwise 0. */
GW_INLINE int gw_row_colours(const gw_stack *input, const gw_stack *output) {
    const int64_t colours = input->stride[GW_X] / gw_element_size(input->dtype);
    const gw_stack *both[] = {input, output};
    bool unbroken = colours >= 1 && colours <= GW_MOST_COLOURS;
    for (int i = 0; i < 2; i++) {
        const gw_stack *stack = both[i];
        const int64_t bytes = gw_element_size(stack->dtype);
        unbroken &= stack->size[GW_Z] == 1 && stack->stride[GW_X] == colours * bytes &&
                    (colours == 1 || (gw_stack_layer_step(stack) == bytes &&
                                      stack->layer_size[stack->layer_axes - 1] == colours));
    }
    return unbroken ? (int)colours : 0;
}

GW_INLINE double gw_layer_factor(const gw_factor *factor, int64_t layer) {
    return factor->each && layer != GW_OUTSIDE ? factor->each[layer] : factor->all;
}

#endif
