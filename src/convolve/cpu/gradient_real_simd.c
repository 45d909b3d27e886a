/* The gradient in the taps. A task takes one plane of one kernel through a share of that kernel's
 * tiles. A block of taps keeps a vector of sums each in registers; its rows share each load of the
 * input, and its columns each load of the cotangent. */
#include "convolve/cpu/rows.h"
#include "cpu/parallel.h"

enum {
    TAP_ROWS = 4,
    TAP_COLUMNS = GW_VECTOR_REGISTERS / 8,
    ROW_TAPS = 8, /* the block of a kernel with one row */
    TILE_CELLS = (16 << 10) / GW_REAL_BYTES,
    WIDEST = 512 / GW_REAL_BYTES, /* unless there are few rows */
    FEWEST_TASKS = 64,
    TASK_PRODUCTS = 1 << 28,
    MOST_PARTIALS = 1 << 22
};

typedef struct work {
    const gw_correlation *problem;
    const gw_gradient *what;
    int64_t height, width, down, across; /* of the tiles, and their numbers in a plane */
    int64_t tiles, chunk;                /* of a kernel, and of a task */
    int64_t pitch, inputs, worker;       /* in a worker's memory, where the cotangent comes first */
} work;

/* Adds a tile to `rows` by `columns` taps, of which `left` lie in the kernel. The cotangent has
 * zeros round it. */
GW_INLINE void add_block(int rows, int columns, const work *shared, const int64_t size[3],
                         const real *cotangent, const real *in, const int64_t left[2], double *to) {
    const int64_t pitch = shared->pitch;
    vreal sums[TAP_ROWS * ROW_TAPS];
    GW_UNROLL for (int i = 0; i < rows * columns; i++) sums[i] = vsplat(0);
    for (int64_t y = 0; y < size[GW_Y] + rows - 1; y++, cotangent += pitch, in += pitch) {
        for (int64_t x = 0; x < size[GW_X]; x += GW_LANES) {
            vreal cells[ROW_TAPS];
            GW_UNROLL for (int i = 0; i < columns; i++) cells[i] = vload(in + x + i);
            GW_UNROLL for (int j = 0; j < rows; j++) {
                const vreal weight = vload(cotangent + x - j * pitch);
                GW_UNROLL for (int i = 0; i < columns; i++) sums[j * columns + i] +=
                    weight * cells[i];
            }
        }
    }
    real lanes[TAP_ROWS * ROW_TAPS][GW_LANES];
    GW_UNROLL for (int i = 0; i < rows * columns; i++) vstore(lanes[i], sums[i]);
    for (int j = 0; j < gw_min(rows, left[0]); j++) {
        for (int i = 0; i < gw_min(columns, left[1]); i++) {
            real sum = 0;
            for (int lane = 0; lane < GW_LANES; lane++)
                sum += lanes[j * columns + i][lane];
            to[j * shared->problem->kernel_size[GW_X] + i] += sum;
        }
    }
}

static void add_tile(const work *shared, const int64_t size[3], const real *cotangent,
                     const real *inputs, double *sums) {
    const int64_t *taps = shared->problem->kernel_size;
    const bool row = taps[GW_Y] == 1;
    for (int64_t y = 0; y < taps[GW_Y]; y += TAP_ROWS) {
        for (int64_t x = 0; x < taps[GW_X]; x += row ? ROW_TAPS : TAP_COLUMNS) {
            const int64_t left[2] = {taps[GW_Y] - y, taps[GW_X] - x};
            const real *in = inputs + y * shared->pitch + x;
            double *to = sums + y * taps[GW_X] + x;
            if (row)
                add_block(1, ROW_TAPS, shared, size, cotangent, in, left, to);
            else
                add_block(TAP_ROWS, TAP_COLUMNS, shared, size, cotangent, in, left, to);
        }
    }
}

/* Tile `index` of the cotangent, counted through all layers. */
static gw_patch tile_at(const work *shared, int64_t index) {
    const int64_t *size = shared->problem->output_size,
                  plane = index / shared->across / shared->down;
    const int64_t y = index / shared->across % shared->down * shared->height;
    const int64_t x = index % shared->across * shared->width;
    return (gw_patch){
        plane / size[GW_Z],
        {.origin = {plane % size[GW_Z], y, x},
         .size = {1, gw_min(shared->height, size[GW_Y] - y), gw_min(shared->width, size[GW_X] - x)},
         .row_pitch = shared->pitch}};
}

static void load(const gw_stack *stack, const gw_border *border, const gw_patch *patch, real *to) {
    GW_REAL_NAME(gw_tiles).load_box(stack, gw_stack_layer(stack, patch->layer), border, &patch->box,
                                    to);
}

/* Tasks are numbered as the planes of the partial sums are: by chunk, kernel and z. */
static void run_task(void *data, int64_t task, int worker) {
    const work *shared = data;
    const gw_correlation *problem = shared->problem;
    const gw_gradient *what = shared->what;
    const int64_t *taps = problem->kernel_size, plane = taps[GW_Y] * taps[GW_X];
    const int64_t kernel = task / taps[GW_Z] % what->kernels;
    const int64_t first = task / taps[GW_Z] / what->kernels * shared->chunk;
    double *sums = memset((double *)what->sums->data + task * plane, 0, plane * sizeof(double));
    real *memory = (real *)what->scratch->data + worker * shared->worker;
    real *cotangent = memory + (TAP_ROWS - 1) * shared->pitch;
    for (int64_t index = first; index < gw_min(first + shared->chunk, shared->tiles); index++) {
        const gw_patch tile = tile_at(shared, kernel * shared->tiles + index);
        gw_patch inputs = gw_patch_inputs(problem, tile);
        inputs.box.origin[GW_Z] += task % taps[GW_Z];
        inputs.box.size[GW_Z] = 1;
        if (index == first || tile.box.size[GW_Y] < shared->height ||
            tile.box.size[GW_X] < shared->width)
            memset(memory, 0, (index == first ? shared->worker : shared->inputs) * sizeof(real));
        load(&what->cotangent, &problem->border, &tile, cotangent);
        load(&what->input, &problem->border, &inputs, memory + shared->inputs);
        add_tile(shared, tile.box.size, cotangent, memory + shared->inputs, sums);
    }
}

static void unnormalize(double *gradient, const double *kernel, int64_t taps) {
    double sum = 0, dot = 0;
    for (int64_t i = 0; i < taps; i++) {
        sum += kernel[i];
        dot += kernel[i] * gradient[i];
    }
    for (int64_t i = 0; i < taps; i++)
        gradient[i] = gw_gradient_unnormalized(gradient[i], dot, sum);
}

static work lay_out(const gw_correlation *problem, const gw_gradient *what) {
    const int64_t *size = problem->output_size, *taps = problem->kernel_size;
    work shared = {.problem = problem, .what = what};
    shared.width = gw_even_part(size[GW_X], gw_max(WIDEST, TILE_CELLS / size[GW_Y]));
    shared.width = gw_min(gw_round_up(shared.width, GW_LANES), size[GW_X]);
    shared.height =
        gw_even_part(size[GW_Y], gw_max(TILE_CELLS / gw_max(shared.width, GW_LANES), 1));
    shared.down = gw_divide_up(size[GW_Y], shared.height);
    shared.across = gw_divide_up(size[GW_X], shared.width);
    shared.tiles = problem->layers / what->kernels * size[GW_Z] * shared.down * shared.across;
    const int64_t columns = gw_round_up(shared.width, GW_LANES) + gw_round_up(taps[GW_X], ROW_TAPS);
    shared.pitch = (gw_divide_up(columns, GW_LINE_CELLS) | 1) * GW_LINE_CELLS;
    shared.inputs = (shared.height + 2 * (TAP_ROWS - 1)) * shared.pitch;
    shared.worker =
        shared.inputs + (shared.height + gw_round_up(taps[GW_Y], TAP_ROWS)) * shared.pitch;

    /* The chunks ignore the threads, so that results do. */
    const int64_t planes = what->kernels * taps[GW_Z], plane = taps[GW_Y] * taps[GW_X];
    const int64_t longest = gw_max(TASK_PRODUCTS / (shared.height * shared.width) / plane, 1);
    const int64_t chunks =
        gw_max(gw_divide_up(FEWEST_TASKS, planes), gw_divide_up(shared.tiles, longest));
    shared.chunk =
        gw_divide_up(shared.tiles, gw_clamp(MOST_PARTIALS / (planes * plane), 1, chunks));
    return shared;
}

static gw_status gradient(gw_job *job, const gw_correlation *problem, const gw_gradient *what) {
    work shared = lay_out(problem, what);
    const int64_t taps = gw_box_cells(problem->kernel_size), all = what->kernels * taps;
    const int64_t chunks = gw_divide_up(shared.tiles, shared.chunk);
    GW_TRY(gw_buffer_reserve(job, what->sums, all, chunks * (int64_t)sizeof(double)));
    GW_TRY(
        gw_buffer_reserve(job, what->scratch, shared.worker, job->threads * (int64_t)sizeof(real)));
    GW_TRY(gw_parallel_for(job, chunks * what->kernels * problem->kernel_size[GW_Z], run_task,
                           &shared));
    double *sums = what->sums->data;
    for (int64_t chunk = 1; chunk < chunks; chunk++)
        for (int64_t i = 0; i < all; i++)
            sums[i] += sums[chunk * all + i];
    for (int64_t i = 0; i < all && what->normalized; i += taps)
        unnormalize(sums + i, what->normalized + i, taps);
    return GW_OK;
}

const gw_gradient_kernels GW_REAL_NAME(gw_convolve_gradient) = {gradient};
