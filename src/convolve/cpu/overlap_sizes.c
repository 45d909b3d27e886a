/* Choosing the tile of overlap-save. A larger one wastes less on the overlap, and leaves the
 * caches. */
#include "convolve/cpu/correlator.h"

enum {
    MOST_CHOICES = 96,    /* sizes weighed along one axis */
    MOST_POINTS = 1 << 23 /* unless the kernel needs more: this bounds the workspace */
};

/* Nanoseconds to load and store a byte of a tile, and to set up a row of a box, a tile, and a
 * twiddle factor. */
static const double MOVE = 0.11, ROW = 25, TILE = 200, TWIDDLE = 15;

typedef struct choice {
    int64_t size, step, count;
    double stages; /* their cost */
} choice;

/* The least size at which one tile covers the axis. A circular tile reads its own start again at
 * its end, so zeros before the input can stand for those after it. */
static int64_t whole_size(const gw_correlation *problem, int axis) {
    const int64_t taps = problem->kernel_size[axis], outputs = problem->output_size[axis];
    const int64_t origin = problem->origin[axis], reach = outputs + taps - 1;
    if (problem->border.rule[axis] != GW_BOUNDARY_CONSTANT || problem->border.fill != 0)
        return reach;
    return gw_max(gw_max(problem->input_size[axis] - origin, origin + reach),
                  gw_max(outputs, taps));
}

/* Some power of two is always among the sizes that makes a tile of whole squares. */
static int list_choices(const gw_correlation *problem, int axis, int lanes, choice *choices) {
    const int64_t taps = problem->kernel_size[axis], outputs = problem->output_size[axis];
    const int64_t whole = whole_size(problem, axis), unit = axis == GW_X ? lanes : 1;
    if (taps == 1) {
        const int64_t size = axis == GW_X ? gw_round_up(gw_min(whole, 64), unit) : 1;
        choices[0] = (choice){size, gw_min(size, outputs), gw_divide_up(outputs, size), 0};
        return 1;
    }
    const int64_t most = gw_max(gw_min(2 * whole, gw_max(16 * taps, 1024)), unit * unit);
    int count = 0;
    for (int64_t size = gw_fft_fast_size(taps, unit); size <= most && count < MOST_CHOICES;
         size = gw_fft_fast_size(size + 1, unit)) {
        const int64_t step = size >= whole ? outputs : size - taps + 1;
        choices[count++] =
            (choice){size, step, gw_divide_up(outputs, step), gw_fft_axis_cost(size / unit)};
    }
    return count;
}

static double tiling_seconds(const gw_correlation *problem, int lanes, const choice *z,
                             const choice *y, const choice *x) {
    const int real_bytes = gw_element_size(problem->real);
    const double rows = (double)z->size * (double)y->size, points = rows * (double)x->size;
    const double tile = gw_fft_cost(points, z->stages + y->stages + x->stages, lanes, real_bytes) +
                        2 * (points * real_bytes * MOVE + rows * ROW) + TILE;
    const int64_t boxes = problem->layers * z->count * y->count * x->count;
    /* The spectrum costs about a tile. It counts, as many plans run once. */
    return 1e-9 * (tile * (double)(gw_divide_up(boxes, 2) + 1) + TWIDDLE * (double)x->size);
}

/* Leaves room for a tile of twice the kernel along each axis, and so for a power of two. */
static double most_points(const int64_t taps[3]) {
    double points = (double)gw_max(2 * taps[GW_X], 256);
    for (int axis = GW_Z; axis < GW_X; axis++)
        points *= (double)(2 * taps[axis] - 1);
    return fmax(points, MOST_POINTS);
}

gw_tiling gw_overlap_tiling(const gw_correlation *problem, int lanes) {
    choice choices[3][MOST_CHOICES];
    int counts[3];
    for (int axis = 0; axis < 3; axis++)
        counts[axis] = list_choices(problem, axis, lanes, choices[axis]);
    const double most = most_points(problem->kernel_size);
    const int64_t multiple = problem->kernel_size[GW_X] > 1 ? lanes * lanes : 1;
    gw_tiling best = {.seconds = INFINITY};
    for (const choice *z = choices[GW_Z]; z < choices[GW_Z] + counts[GW_Z]; z++) {
        for (const choice *y = choices[GW_Y]; y < choices[GW_Y] + counts[GW_Y]; y++) {
            for (const choice *x = choices[GW_X]; x < choices[GW_X] + counts[GW_X]; x++) {
                const int64_t points = z->size * y->size * x->size;
                if ((points & (multiple - 1)) != 0 || (double)points > most)
                    continue;
                const double seconds = tiling_seconds(problem, lanes, z, y, x);
                if (seconds < best.seconds)
                    best = (gw_tiling){{z->step, y->step, x->step},
                                       {z->count, y->count, x->count},
                                       {z->size, y->size, x->size},
                                       seconds};
            }
        }
    }
    return best;
}
