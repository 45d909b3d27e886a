/* Resizing with widened filters, in one pass and without workspace. The weights come from tables,
 * so one kernel serves every filter.
 *
 * A block makes a tile of a few output rows. Its threads first lie along the input's fastest axis,
 * which is called x here, and march down the rows (and planes) under the tile. Each cell is read
 * and decoded once, and added to a register for each output row, so a wider filter costs no more.
 * The sums go to shared memory, where each thread takes one output column and sums along x.
 * Interleaved colours count as further columns. Memory bounds the speed. */
#include "sample/cuda/filter.cuh"

enum {
    THREADS = 256,
    COLUMNS_PER_THREAD = 2,
    SPAN = THREADS * COLUMNS_PER_THREAD, /* input columns summed at once */
    BATCH = 6,                           /* input rows whose loads are in flight together */
    BAND = 16 * BATCH,                   /* input rows whose weights are in shared memory at once */
    PITCH = SPAN + 4,                    /* puts the rows of a column in different banks */
    SECTOR_BYTES = 32,                   /* the least that memory moves */
    MOST_COLOURS = 8,
    BLOCKS_PER_MULTIPROCESSOR = 4 /* with fewer, tiles get fewer rows */
};

/* A tile's most rows: a sector of a transposed output. */
template <typename Real>
constexpr int ROWS = SECTOR_BYTES / sizeof(Real);

template <typename Real>
using row_values = gw_vector<Real, ROWS<Real>>;

struct shrinking {
    int rows, width;  /* of a tile */
    double per_plane; /* 1 / the output's planes: a division would cost a call, and registers */
    int colours;
    bool transposed; /* the output's neighbours lie closest along y */
};

/* What a block makes. Column i of a tile is colour i % colours of pixel i / colours. */
struct shrink_tile {
    gw_corner corner;
    int rows, columns;
};

GW_DEVICE int64_t window_end(const gw_windows &windows, int64_t cell) {
    return windows.window[cell].first + windows.window[cell].count;
}

/* A cell without weight does not count, even if it is NaN. */
template <typename Real>
GW_DEVICE Real add_tap(Real weight, Real value, Real sum) {
    return weight != 0 ? fma(weight, value, sum) : sum;
}

GW_DEVICE int64_t column_offset(const gw_stack &stack, int colours, int column) {
    const int pixel = gw_small_quotient(column, colours);
    return pixel * stack.stride[GW_X] + (column - pixel * colours) * gw_stack_layer_step(&stack);
}

/* Sets out the weight of each of `count` input rows from `y` on in each of the tile's rows, with
 * zeros up to a whole batch. */
template <typename Real>
GW_DEVICE void load_weights(const gw_windows &down, const shrink_tile &tile, int64_t y, int count,
                            row_values<Real> *weights) {
    const int row = threadIdx.x % ROWS<Real>;
    const int64_t output = tile.corner.y + row;
    const gw_window window = row < tile.rows ? down.window[output] : gw_window{0, 0};
#pragma unroll 1
    for (int j = threadIdx.x / ROWS<Real>; j < min(count + BATCH, BAND);
         j += THREADS / ROWS<Real>) {
        const int64_t tap = y + j - window.first;
        weights[j].at[row] = (uint64_t)tap < (uint64_t)window.count
                                 ? (Real)__ldg(down.weights + output * down.pitch + tap)
                                 : 0;
    }
}

/* Adds `count` rows of the columns that start at `from` to their sums. */
template <typename Real, typename Decoder>
GW_DEVICE void add_rows(const Decoder &decode, const char *(&from)[COLUMNS_PER_THREAD],
                        int64_t stride, int count, Real factor, const row_values<Real> *weights,
                        row_values<Real> (&sums)[COLUMNS_PER_THREAD]) {
#pragma unroll 1
    for (; count > 0; count -= BATCH, weights += BATCH) {
        typename Decoder::Raw cells[BATCH][COLUMNS_PER_THREAD] = {};
#pragma unroll
        for (int j = 0; j < BATCH; j++)
#pragma unroll
            for (int i = 0; i < COLUMNS_PER_THREAD; from[i++] += stride)
                if (j < count)
                    cells[j][i] = __ldg((const typename Decoder::Raw *)from[i]);
#pragma unroll
        for (int j = 0; j < BATCH; j++) {
            const row_values<Real> weight = weights[j];
#pragma unroll
            for (int i = 0; i < COLUMNS_PER_THREAD; i++) {
                const Real value = factor * decode(cells[j][i]);
#pragma unroll
                for (int row = 0; row < ROWS<Real>; row++)
                    sums[i].at[row] = add_tap(weight.at[row], value, sums[i].at[row]);
            }
        }
    }
}

/* Sums `count` input pixels, from the one at `from` on, along z and y for each of the tile's rows.
 */
template <typename Real>
GW_DEVICE void sum_span(const gw_resizing &work, int colours, const shrink_tile &tile,
                        const char *from, int count, Real factor, Real *to) {
    __shared__ row_values<Real> weights[BAND];
    const gw_windows &deep = work.axis[GW_Z], &down = work.axis[GW_Y];
    const gw_window planes = deep.window[tile.corner.z];
    const int64_t end = window_end(down, tile.corner.y + tile.rows - 1);
    row_values<Real> sums[COLUMNS_PER_THREAD] = {};
#pragma unroll 1
    for (int64_t y = down.window[tile.corner.y].first; y < end; y += BAND) {
        const int rows = (int)gw_min(end - y, BAND);
        __syncthreads();
        load_weights(down, tile, y, rows, weights);
        __syncthreads();
#pragma unroll 1
        for (int64_t k = 0; k < planes.count; k++) {
            const Real weight = factor * (Real)deep.weights[tile.corner.z * deep.pitch + k];
            const char *columns[COLUMNS_PER_THREAD];
#pragma unroll
            for (int i = 0; i < COLUMNS_PER_THREAD; i++)
                columns[i] =
                    from + gw_stack_offset(&work.input, planes.first + k, y, 0) +
                    column_offset(work.input, colours,
                                  min((int)threadIdx.x + i * THREADS, count * colours - 1));
            if (weight != 0)
                gw_with_tap_decoder<Real>(work.input, [&](auto decode) {
                    add_rows(decode, columns, work.input.stride[GW_Y], rows, weight, weights, sums);
                });
        }
    }
#pragma unroll
    for (int i = 0; i < COLUMNS_PER_THREAD; i++)
#pragma unroll
        for (int row = 0; row < ROWS<Real>; row++)
            to[row * PITCH + i * THREADS + threadIdx.x] = sums[i].at[row];
}

/* Turns the tile in shared memory, so that neighbouring threads store neighbouring rows. */
template <typename Real>
GW_DEVICE void store_transposed(const gw_stack &output, int colours, const shrink_tile &tile,
                                const Real (&values)[ROWS<Real>], Real *turned) {
    __syncthreads();
#pragma unroll
    for (int row = 0; row < ROWS<Real>; row++)
        turned[row * PITCH + threadIdx.x] = values[row];
    __syncthreads();
    const int row = threadIdx.x % ROWS<Real>;
    char *to = gw_cell_at(output, tile.corner) + row * output.stride[GW_Y];
    gw_with_encoder<Real>(output, [&](auto store) {
#pragma unroll 2
        for (int i = threadIdx.x / ROWS<Real>; i < tile.columns && row < tile.rows;
             i += THREADS / ROWS<Real>)
            store(to + column_offset(output, colours, i), turned[row * PITCH + i]);
    });
}

template <typename Real>
static __global__ void GW_BOUNDS(THREADS, sizeof(Real) == 4 ? 4 : 3)
    shrink_kernel(GW_PARAMETER gw_resizing work, GW_PARAMETER shrinking plan,
                  filter_headroom<Real> headroom, gw_first_block first) {
    __shared__ Real sums[ROWS<Real> * PITCH];
    const gw_windows &across = work.axis[GW_X];
    const int colours = plan.colours, span = gw_small_quotient(SPAN, colours);
    const int64_t slice = first.z + blockIdx.z, planes = work.output.size[GW_Z];
    const int64_t group = (int64_t)(((double)slice + 0.5) * plan.per_plane);
    const gw_corner corner = {group * colours, slice - group * planes,
                              (first.y + blockIdx.y) * plan.rows, (int64_t)blockIdx.x * plan.width};
    const int width = (int)gw_min(work.output.size[GW_X] - corner.x, plan.width);
    const int rows = (int)gw_min(work.output.size[GW_Y] - corner.y, plan.rows);
    const shrink_tile tile = {corner, rows, width * colours};
    const int pixel = gw_small_quotient(threadIdx.x, colours);
    const int64_t end = window_end(across, corner.x + width - 1);
    const char *layer = gw_stack_layer(&work.input, corner.layer);
    Real values[ROWS<Real>] = {};
#pragma unroll 1
    for (int64_t start = across.window[corner.x].first; start < end; start += span) {
        const int count = (int)gw_min(end - start, span);
        sum_span(work, colours, tile, layer + start * work.input.stride[GW_X], count,
                 headroom.factor, sums);
        const gw_window own = pixel < width ? across.window[corner.x + pixel] : gw_window{0, 0};
        __syncthreads();
        const int low = (int)gw_clamp(own.first - start, 0, count);
        const int high = (int)gw_clamp(own.first + own.count - start, 0, count);
        const double *weights =
            across.weights + (corner.x + pixel) * across.pitch + (start - own.first);
#pragma unroll 2
        for (int i = low; i < high; i++) {
            const Real weight = (Real)__ldg(weights + i);
            const Real *column = sums + (i - pixel) * colours + (int)threadIdx.x;
#pragma unroll
            for (int row = 0; row < ROWS<Real>; row++)
                values[row] = add_tap(weight, column[row * PITCH], values[row]);
        }
    }
#pragma unroll
    for (int row = 0; row < ROWS<Real>; row++)
        values[row] = headroom.restore(values[row]);
    if (plan.transposed)
        store_transposed(work.output, colours, tile, values, sums);
    else if (pixel < width)
        store_values(work.output,
                     gw_cell_at(work.output, corner) +
                         column_offset(work.output, colours, threadIdx.x),
                     work.output.stride[GW_Y], rows, values);
}

static void swap_axes(gw_resizing *work, int a, int b) {
    gw_stack_swap_axes(&work->input, a, b);
    gw_stack_swap_axes(&work->output, a, b);
    const gw_windows first = work->axis[a];
    work->axis[a] = work->axis[b];
    work->axis[b] = first;
}

/* How many interleaved layers a block takes: beyond a pixel's colours, no more than leave a span
 * several windows wide. */
static int count_colours(const gw_resizing *work) {
    const int64_t run = gw_stack_layer_run(&work->input, &work->output);
    int colours = (int)gw_clamp(SPAN / (3 * work->axis[GW_X].pitch), GW_MOST_COLOURS, MOST_COLOURS);
    while (run % colours != 0)
        colours--;
    return llabs(gw_stack_layer_step(&work->input)) < llabs(work->input.stride[GW_X]) ? colours : 1;
}

template <typename Real>
static gw_status launch(const gw_job *job, const gw_resizing &work) {
    const int colours = count_colours(&work), sector = SECTOR_BYTES / sizeof(float);
    const int width = gw_stretch_cells(&work, SPAN / colours, THREADS / colours);
    shrinking plan = {ROWS<Real>, width < 8 * sector ? width : width / sector * sector,
                      1 / (double)work.output.size[GW_Z], colours,
                      gw_stack_fast_axis(&work.output) == GW_Y};
    const int64_t *size = work.output.size, slices = work.output.layers / colours * size[GW_Z];
    const int64_t across = gw_divide_up(size[GW_X], plan.width);
    while (plan.rows > 1 && slices * across * gw_divide_up(size[GW_Y], plan.rows) <
                                BLOCKS_PER_MULTIPROCESSOR * job->gpu.multiprocessors)
        plan.rows /= 2;
    const int64_t count[3] = {slices, gw_divide_up(size[GW_Y], plan.rows), across};
    return gw_launch_grid(job, "shrink", shrink_kernel<Real>, count, THREADS, 0, work, plan,
                          filter_headroom<Real>::make());
}

gw_status gw_sample_resize(gw_job *job, const gw_resizing *given) {
    gw_resizing work = *given;
    swap_axes(&work, gw_stack_fast_axis(&work.input), GW_X);
    if (gw_stack_fast_axis(&work.output) == GW_Z)
        swap_axes(&work, GW_Z, GW_Y);
    return work.real == GW_FLOAT32 ? launch<float>(job, work) : launch<double>(job, work);
}
