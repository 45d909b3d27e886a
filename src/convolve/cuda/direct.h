/* The direct and separable methods: one stage, or up to three joined by a workspace. */
#ifndef GW_CONVOLVE_CUDA_DIRECT_H
#define GW_CONVOLVE_CUDA_DIRECT_H

#include "convolve/cuda/operands.h"
#include "cuda/headroom.h"

#define GW_SMALL_KERNEL "small-kernel correlation"
#define GW_STRIPS_KERNEL "correlation in strips"
#define GW_CUBE_KERNEL "marching cube of taps"
#define GW_SHEETS_KERNEL "correlation of whole layers"
#define GW_DIRECT_KERNEL "direct correlation"
#define GW_SEPARABLE_KERNEL "fused separable correlation"
#define GW_PLANE_KERNEL "separable correlation in strips"
#define GW_BOX_KERNEL "box in strips"
#define GW_VOLUME_KERNEL "separable correlation of volumes"
#define GW_LINES_KERNEL "correlation along lines"
#define GW_BOX_LINES_KERNEL "box along lines"
#define GW_SMOOTH_LINES_KERNEL "smooth factor along lines"

enum {
    GW_QUAD = 4,                  /* a thread forms 4x4 outputs, and reads 4 cells at a time */
    GW_DIRECT_THREADS = 128,      /* for each colour */
    GW_SEPARABLE_ROW_BYTES = 128, /* of a thread's outputs, in either pass */
    GW_SEPARABLE_MOST_THREADS = 384,
    GW_SMALL_SIDE = 9 /* FFT tiles are about as fast beyond */
};

/* The most taps a side in plane.cu, box.cu and volume.cu, and the tile of lines.cu. */
enum {
    GW_PLANE_SIDE = 41,
    GW_PLANE_BOX_SIDE = 65,
    GW_NARROWEST_STRIP = 72, /* tiles waste less on shorter rows */
    GW_BOX_LEAST_WIDTH = 8,
    GW_VOLUME_SIDE = 9,
    GW_LINES_WARPS = 8,
    GW_LINES_RUN = 32,   /* a thread's outputs */
    GW_LINES_NODES = 12, /* of those, the ones from which a smooth factor interpolates */
    GW_LINES_PITCH = 36  /* 8 cells of each of 4 lines then lie in different banks */
};

/* A faster kernel for a separable stage, used in place of its tiles where a run's arrays allow. */
typedef enum gw_route {
    GW_ROUTE_TILES,
    GW_ROUTE_PLANE,
    GW_ROUTE_BOX,
    GW_ROUTE_VOLUME,
    GW_ROUTE_LINES, /* this and those after it are in lines.cu */
    GW_ROUTE_BOX_LINES,
    GW_ROUTE_SMOOTH_LINES
} gw_route;

/* With their headroom. Those along z and y run from the last tap to the first. */
typedef struct gw_short_factors {
    int count[3];
    float taps[3][GW_PLANE_BOX_SIDE];
} gw_short_factors;

/* A small 2D kernel, for small.cu and strips.cu. */
typedef struct gw_small_taps {
    int height, width; /* 0 if the problem does not suit it */
    int exponent;      /* of the headroom */
    double magnitude;  /* of all the taps, before it */
    double column[GW_SMALL_SIDE][GW_SMALL_SIDE];
} gw_small_taps;

/* A small 3D kernel, for cube.cu. */
typedef struct gw_cube_taps {
    int side; /* 3 or 5; 0 if the problem does not suit it */
    int exponent;
    double magnitude;
    float at[5 * 5 * 5];
    const float *packed; /* in place of those: the stage's table of a bank's one kernel */
} gw_cube_taps;

/* One launch. The kernel is cut into slices, each within one plane, small enough for the tile and
 * its halo to fit in shared memory. */
typedef struct gw_stage {
    int kernel_size[3];
    int slice_height, slice_width;
    /* Slice after slice, each of `slice_taps` with rows padded to whole quads. A separable stage
     * has one slice: the x factors, then the y factors. */
    const void *taps;
    int slice_taps;
    /* A bank has such a table for each of its kernels, `kernel_taps` apart. */
    gw_divisor kernel_run, kernels;
    int64_t kernel_taps; /* 0 if all layers share one */
    bool separable;
    float halfway_nudge; /* as gw_correlation has it; the factors then have no headroom */
    int slices_per_sum;  /* slices added up before they join the total; 0 if there are that few */

    int exponent; /* of the headroom that this stage and those before it made */

    double magnitude; /* the sum of the whole kernel's magnitudes */

    /* The tile, unless the stage is separable */
    int height;
    int width_shift; /* the tile is 2^width_shift wide */
    int pitch;       /* of its rows in shared memory */
    bool folded;     /* its rows are successive parts of one long row of the array */
    int plane;       /* cells of a tile, with its halo, in shared memory */
    gw_tiling tiling;

    bool first, last; /* whether it reads the caller's input, and writes the caller's output */

    /* Set for each launch */
    gw_layout reading, writing;
} gw_stage;

/* A tile of separable.cu. */
typedef struct gw_sweep_shape {
    int threads; /* 0 if no tile fits */
    int width, pitch;
    size_t shared_bytes;
    double operations; /* of one row of tiles */
} gw_sweep_shape;

typedef struct gw_direct_step {
    gw_correlation problem; /* its taps and factors are gone after planning */
    bool along_z;           /* the problem's y is the array's z */
    double gain;            /* the sum of its taps */
    gw_stage stage;
    gw_buffer taps, output;
    gw_route route;
    gw_short_factors factors; /* for a route that marches */
    gw_buffer line_taps;      /* for one along lines */
} gw_direct_step;

typedef struct gw_direct_plan {
    gw_small_taps small; /* used instead of the stages where a run's arrays allow */
    gw_cube_taps cube;   /* likewise */
    int stages;
    int64_t band_rows; /* of the outputs that go through several stages together */
    gw_direct_step step[3];
} gw_direct_plan;

static inline int gw_line_axis(const gw_correlation *part) {
    return part->kernel_size[GW_Y] > 1 ? GW_Y : GW_X;
}

/* Of shared memory: the taps, then the tile. */
static inline size_t gw_lines_bytes(int64_t taps, int warps) {
    return (gw_round_up(taps, GW_QUAD) + (GW_LINES_RUN * warps + taps - 1) * GW_LINES_PITCH) *
           sizeof(float);
}

#ifdef __CUDACC__
/* What a stage scales its sums back by: nothing, unless it is the last. */
template <typename Real>
static gw_headroom<Real> gw_stage_headroom(const gw_stage *stage) {
    return gw_headroom<Real>::from(stage->last ? stage->exponent : 0,
                                   stage->last ? stage->magnitude : 0);
}
#endif

static inline int64_t gw_slices_along(const gw_stage *stage, int axis) {
    return gw_divide_up(stage->kernel_size[axis],
                        axis == GW_Y ? stage->slice_height : stage->slice_width);
}

static inline int64_t gw_slice_count(const gw_stage *stage) {
    return stage->kernel_size[GW_Z] * gw_slices_along(stage, GW_Y) * gw_slices_along(stage, GW_X);
}

GW_BEGIN_C

/* Sets out the stages, without their memory, and returns their time. */
double gw_direct_design(const gw_job *job, const gw_correlation *problem, bool separable,
                        gw_direct_plan *plan);
bool gw_small_suits(const gw_job *job, const gw_correlation *problem, bool separable);
bool gw_cube_suits(const gw_job *job, const gw_correlation *problem, bool separable);
double gw_direct_seconds(const gw_job *job, const gw_correlation *problem, bool separable);
gw_status gw_direct_create(const gw_job *job, const gw_correlation *problem, bool separable,
                           gw_direct_plan *plan);
gw_status gw_direct_run(const gw_job *job, const gw_direct_plan *plan, const gw_operands *operands);
size_t gw_direct_bytes(const gw_direct_plan *plan);
void gw_direct_release(gw_direct_plan *plan);

/* For rows of `columns` cells, in pixels of `colours`, which may be 0 for 1. */
gw_sweep_shape gw_sweep_shape_for(const gw_job *job, gw_dtype real, int height, int width,
                                  int64_t columns, int colours);

typedef gw_status gw_stage_launch(const gw_job *job, gw_dtype real, const gw_stage *stage,
                                  const gw_operands *operands, gw_round round);
gw_stage_launch gw_direct_launch, gw_separable_launch;

const char *gw_route_name(gw_route route);

/* Sets the step's route. Returns its time, which without one is that of the tiles. */
double gw_route_choose(const gw_job *job, gw_direct_step *step, double tiles_seconds);
/* `exponent` is each factor's headroom. */
gw_status gw_route_keep_taps(const gw_job *job, gw_direct_step *step, const int exponent[3]);

typedef gw_status gw_route_launch(const gw_job *job, const gw_direct_step *step,
                                  const gw_operands *operands);
gw_route_launch gw_plane_launch, gw_box_launch, gw_volume_launch, gw_lines_launch;

/* NULL if these arrays go by tiles. */
gw_route_launch *gw_route_for(const gw_direct_step *step, const gw_operands *operands);
bool gw_plane_suits(const gw_direct_step *step, const gw_operands *operands);

/* A march finds a cell within a plane or a row by a 32-bit offset. */
bool gw_suits_march(const gw_stack *stack, bool planes);

/* Whether lines.cu's nodes stand for a factor of over GW_LINES_RUN taps, to within rounding. */
bool gw_factor_is_smooth(const double *taps, int64_t count);

/* Of a block of lines.cu; 0 if none fits. */
int gw_lines_warps(const gw_job *job, const gw_correlation *part);

gw_status gw_small_launch(const gw_job *job, gw_dtype real, const gw_small_taps *taps,
                          const gw_operands *operands);

/* The output is native float32. */
gw_status gw_cube_launch(const gw_job *job, const gw_cube_taps *taps, const gw_operands *operands);

bool gw_sheets_suit(const gw_job *job, const gw_direct_step *step, const gw_operands *operands);
gw_status gw_sheets_launch(const gw_job *job, const gw_stage *stage, const gw_operands *operands);

bool gw_strips_suit(const gw_job *job, gw_dtype real, const gw_operands *operands);
gw_status gw_strips_launch(const gw_job *job, const gw_small_taps *taps,
                           const gw_operands *operands);

GW_END_C

#endif
