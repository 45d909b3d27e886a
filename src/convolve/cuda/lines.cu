/* One long float32 factor, along y or x. A block holds 32 lines of up to 256 outputs with their
 * halo in shared memory, a line to a lane. Each thread forms 32 outputs in registers from a window
 * that slides by one read for every 32 multiply-adds. Memory bounds it up to about 35 taps, and
 * arithmetic beyond. The 32 outputs of a box share all but their ends, so it costs far less.
 *
 * Under a smooth factor, such as a Gaussian of sigma 12 or more, the cells that all 32 outputs
 * cover add up to a polynomial in the output's place. That is summed at 12 nodes alone. */
#include "convolve/cuda/direct.h"
#include "cuda/walk.cuh"

enum {
    RUN = GW_LINES_RUN,
    PITCH = GW_LINES_PITCH,
    NODES = GW_LINES_NODES,
    /* Sums start afresh after this many taps, which bounds their rounding error. Beyond an array
     * they meet one value again and again, and its errors do not cancel. */
    STRETCH = 256,
    OUTSIDE_STRETCH = 64
};

struct lines {
    gw_stack input, output;
    gw_padding padding;
    gw_tiling tiling;
    gw_headroom<float> headroom;
    const float *taps;
    int count, stretch, axis;
    bool reads_along, writes_along; /* neighbours in memory lie along the lines */
    bool reads_quads,
        writes_directly; /* the lines are plain float32 columns; aligned, to be read */
};

/* `taps` is aligned from its first multiple of four that remains. */
GW_DEVICE void slide(const float *cells, const float *taps, int count, float (&sums)[RUN]) {
#pragma unroll
    for (float &sum : sums)
        sum = -0.0F;
#pragma unroll 1
    for (; count % GW_QUAD; count--, cells += PITCH, taps++)
#pragma unroll
        for (int i = 0; i < RUN; i++)
            sums[i] += *taps * cells[i * PITCH];
    float window[RUN];
#pragma unroll
    for (int i = 0; i < RUN - 1; i++)
        window[i] = cells[i * PITCH];
#pragma unroll 1
    for (;; taps += RUN, cells += RUN * PITCH, count -= RUN) {
#pragma unroll
        for (int first = 0; first < RUN; first += GW_QUAD) {
            if (first == count)
                return;
            const gw_vector<float> four = *(const gw_vector<float> *)(taps + first);
#pragma unroll
            for (int k = first; k < first + GW_QUAD; k++) {
                window[(k + RUN - 1) % RUN] = cells[(k + RUN - 1) * PITCH];
#pragma unroll
                for (int i = 0; i < RUN; i++)
                    sums[i] += four.at[k - first] * window[(k + i) % RUN];
            }
        }
    }
}

GW_DEVICE void sum_stretches(const float *cells, const float *taps, int count, int stretch,
                             float (&sums)[RUN]) {
    float totals[RUN] = {};
#pragma unroll 1
    for (int done = 0, now = (count - 1) % stretch + 1;; done += now, now = stretch) {
        slide(cells + done * PITCH, taps + done, now, sums);
        if (done > 0)
#pragma unroll
            for (int i = 0; i < RUN; i++)
                sums[i] += totals[i];
        if (done + now == count)
            return;
#pragma unroll
        for (int i = 0; i < RUN; i++)
            totals[i] = sums[i];
    }
}

/* For RUN equal taps or more. No partial sum holds a cell from outside its output's window. */
GW_DEVICE void sum_box(const float *cells, float tap, int count, float (&sums)[RUN]) {
    float parts[GW_QUAD] = {-0.0F, -0.0F, -0.0F, -0.0F};
    int at = RUN;
#pragma unroll 2
    for (; at + GW_QUAD <= count; at += GW_QUAD)
#pragma unroll
        for (int i = 0; i < GW_QUAD; i++)
            parts[i] += tap * cells[(at + i) * PITCH];
#pragma unroll 1
    for (; at < count; at++)
        parts[0] += tap * cells[at * PITCH];
    float before = (parts[0] + parts[1]) + (parts[2] + parts[3]), after = -0.0F;
#pragma unroll
    for (int i = RUN - 1; i >= 0; i--)
        sums[i] = before += tap * cells[i * PITCH];
#pragma unroll
    for (int i = 1; i < RUN; i++)
        sums[i] += after += tap * cells[(count + i - 1) * PITCH];
}

struct interpolation {
    int node[NODES];
    double weight[RUN][NODES]; /* Lagrange's; the magnitudes in a row add up to 2.6 at most */
};

/* These whole numbers leave the least remainder, as Chebyshev's nodes do among the reals. */
static __host__ __device__ constexpr interpolation interpolation_make() {
    interpolation made = {{0, 1, 3, 6, 10, 13, 18, 21, 25, 28, 30, 31}, {}};
    for (int i = 0; i < RUN; i++)
        for (int n = 0; n < NODES; n++) {
            double above = 1, below = 1;
            for (int m = 0; m < NODES; m++) {
                above *= m == n ? 1 : i - made.node[m];
                below *= m == n ? 1 : made.node[n] - made.node[m];
            }
            made.weight[i][n] = above / below;
        }
    return made;
}

/* Beside a bright star even the faintest taps count, so each must be met by itself too. Taps of one
 * sign give an infinity the same sum at every node. */
bool gw_factor_is_smooth(const double *taps, int64_t count) {
    static constexpr interpolation BY = interpolation_make();
    double allowed = 0;
    for (int64_t i = 0; i < count; i++) {
        if (!(taps[i] * taps[0] > 0))
            return false;
        allowed += 2 * FLT_EPSILON * fabs(taps[i]);
    }
    for (int i = 0; i < RUN; i++) {
        double wrong = 0;
        for (int64_t cell = RUN - 1; cell < count; cell++) {
            double error = taps[cell - i], magnitude = 0;
            for (int n = 0; n < NODES; n++) {
                error -= BY.weight[i][n] * taps[cell - BY.node[n]];
                magnitude += fabs(BY.weight[i][n] * taps[cell - BY.node[n]]);
            }
            wrong += fabs(error);
            if (!(wrong <= allowed && fabs(error) + FLT_EPSILON * magnitude <=
                                          GW_CONTRAST_TOLERANCE / 10 * fabs(taps[cell - i])))
                return false;
        }
    }
    return true;
}

/* The nodes' sums over the cells that all outputs cover. Here the taps slide through registers, and
 * the sums start afresh on each turn of those. `taps` is aligned as for slide(). */
GW_DEVICE void sum_nodes(const float *cells, const float *taps, int count, float (&totals)[NODES]) {
    constexpr interpolation BY = interpolation_make();
    constexpr int TURN = RUN + GW_QUAD;
    cells += (RUN - 1) * PITCH;
    taps += RUN - 1;
    count -= RUN - 1;
#pragma unroll
    for (float &total : totals)
        total = -0.0F;
#pragma unroll 1
    for (; count % GW_QUAD; count--, cells += PITCH, taps++)
#pragma unroll
        for (int n = 0; n < NODES; n++)
            totals[n] += taps[-BY.node[n]] * *cells;
    gw_vector<float> window[TURN / GW_QUAD];
#pragma unroll
    for (int i = 1; i < TURN / GW_QUAD; i++)
        window[i] = ((const gw_vector<float> *)(taps - TURN))[i];
#pragma unroll 1
    for (; count > 0; taps += TURN, cells += TURN * PITCH, count -= TURN) {
        float sums[NODES];
#pragma unroll
        for (int k = 0; k < TURN; k++) {
            if (k > 0 && k % GW_QUAD == 0 && k == count)
                break;
            if (k % GW_QUAD == 0)
                window[k / GW_QUAD] = *(const gw_vector<float> *)(taps + k);
#pragma unroll
            for (int n = 0; n < NODES; n++) {
                const int at = (k + TURN - BY.node[n]) % TURN;
                sums[n] = (k ? sums[n] : -0.0F) +
                          window[at / GW_QUAD].at[at % GW_QUAD] * cells[k * PITCH];
            }
        }
#pragma unroll
        for (int n = 0; n < NODES; n++)
            totals[n] += sums[n];
    }
}

/* For a smooth factor. No output meets a cell from outside its window. */
GW_DEVICE void sum_smooth(const float *cells, const float *taps, int count, float (&sums)[RUN]) {
    constexpr interpolation BY = interpolation_make();
    constexpr float ROOM = 4; /* for the weights' magnitudes */
    float totals[NODES];
    sum_nodes(cells, taps, count, totals);
#pragma unroll
    for (int i = 0, next = 0; i < RUN; i++) {
        float sum = -0.0F;
#pragma unroll
        for (int n = 0; n < NODES; n++)
            sum += (float)(BY.weight[i][n] / ROOM) * totals[n];
        sums[i] = i == BY.node[next] ? totals[next++] : isinf(totals[0]) ? totals[0] : ROOM * sum;
    }
#pragma unroll
    for (int k = 0; k < RUN - 1; k++)
#pragma unroll
        for (int i = 0; i <= k; i++)
            sums[i] += taps[k - i] * cells[k * PITCH];
    asm volatile("" ::: "memory"); /* the registers hold only one end's taps */
    const float *end = (const float *)__builtin_assume_aligned(taps + count, GW_VECTOR_BYTES);
#pragma unroll
    for (int k = 0; k < RUN - 1; k++)
#pragma unroll
        for (int i = k + 1; i < RUN; i++)
            sums[i] += end[k - i] * cells[(count + k) * PITCH];
}

/* A thread's share of `length` cells of each line. Sets the place of its first in the tile. */
GW_DEVICE gw_walk own_walk(const lines &plan, const gw_corner &corner, bool along, int length,
                           int &place) {
    const int warps = blockDim.y, thread = gw_fresh(threadIdx.x) + GW_WARP * threadIdx.y;
    const int line = along ? gw_small_quotient(thread, warps) : threadIdx.x;
    const int turn = along ? thread - line * warps : threadIdx.y;
    const bool down = plan.axis == GW_Y;
    place = turn * PITCH + line;
    return {corner.layer,
            corner.z,
            (down ? corner.x : corner.y) + line,
            (down ? corner.y : corner.x) + turn,
            plan.axis,
            warps,
            gw_small_quotient(length - turn + warps - 1, warps)};
}

/* A tile of columns that lies in the array loads four lines at a time. Returns whether it did. */
GW_DEVICE bool load_quads(const lines &plan, const gw_corner &corner, int length, float *tile) {
    constexpr int QUADS = GW_WARP / GW_QUAD;
    const gw_corner at = gw_padded_corner(plan.padding, corner);
    if (!plan.reads_quads || !gw_stack_covers(plan.input, at, length, GW_WARP))
        return false;
    const int apart = GW_QUAD * blockDim.y, row = GW_QUAD * threadIdx.y + threadIdx.x / QUADS;
    const int column = threadIdx.x % QUADS * GW_QUAD;
    gw_run_copy<gw_vector<float>>(
        gw_cell_at(plan.input, {at.layer, at.z, at.y + row, at.x + column}),
        apart * plan.input.stride[GW_Y], gw_small_quotient(length - row + apart - 1, apart),
        tile + row * PITCH + column, apart * PITCH);
    return true;
}

GW_DEVICE void store_column(const gw_stack &output, const gw_corner &at, const float (&sums)[RUN]) {
    const int rows = at.x < output.size[GW_X] ? (int)gw_min(output.size[GW_Y] - at.y, RUN) : 0;
    char *to = gw_cell_at(output, at);
#pragma unroll
    for (int i = 0; i < RUN; i++, to += output.stride[GW_Y])
        if (i < rows)
            __stwb((float *)to, sums[i]);
}

enum summing {
    AT_ONCE,
    IN_STRETCHES,
    AS_BOX,
    BY_NODES
};

template <summing HOW>
static __global__ void GW_BOUNDS(GW_WARP *GW_LINES_WARPS, HOW == IN_STRETCHES ? 2 : 3)
    lines_kernel(GW_PARAMETER lines plan, int64_t first_layer) {
    const gw_corner corner = gw_block_corner(plan.tiling, first_layer);
    const int outputs = RUN * blockDim.y, step = PITCH * blockDim.y;
    float *taps = gw_shared<float>() + (-plan.count & (GW_QUAD - 1)), *tile = taps + plan.count;
    int place;
#pragma unroll 1
    for (int i = threadIdx.x + GW_WARP * threadIdx.y; i < (HOW == AS_BOX ? 1 : plan.count);
         i += GW_WARP * blockDim.y)
        gw_async_copy(taps + i, plan.taps + i);
    if (!load_quads(plan, corner, outputs + plan.count - 1, tile)) {
        const gw_walk inputs =
            own_walk(plan, corner, plan.reads_along, outputs + plan.count - 1, place);
        gw_walk_load(plan.input, plan.padding, inputs, tile + place, step);
    }
    gw_async_wait_all();
    __syncthreads();
    float sums[RUN], *own = tile + RUN * PITCH * threadIdx.y + threadIdx.x;
    if (HOW == AS_BOX)
        sum_box(own, *taps, plan.count, sums);
    else if (HOW == BY_NODES)
        sum_smooth(own, taps, plan.count, sums);
    else if (HOW == AT_ONCE)
        slide(own, taps, plan.count, sums);
    else
        sum_stretches(own, taps, plan.count, plan.stretch, sums);
    plan.headroom.restore(sums);
    if (plan.writes_directly)
        return store_column(
            plan.output,
            {corner.layer, corner.z, corner.y + RUN * threadIdx.y, corner.x + threadIdx.x}, sums);
    __syncthreads();
#pragma unroll
    for (int i = 0; i < RUN; i++)
        own[i * PITCH] = sums[i];
    __syncthreads();
    const gw_walk results = own_walk(plan, corner, plan.writes_along, outputs, place);
    gw_walk_store(plan.output, results, tile + place, step);
}

gw_status gw_lines_launch(const gw_job *job, const gw_direct_step *step,
                          const gw_operands *operands) {
    const gw_stack *input = &operands->arrays.input, *output = &operands->arrays.output;
    const int axis = gw_line_axis(&step->problem), count = (int)step->problem.kernel_size[axis];
    const int warps = gw_lines_warps(job, &step->problem);
    int64_t extent[3] = {1, GW_WARP, GW_WARP};
    extent[axis] = RUN * warps;
    const lines plan = {*input,
                        *output,
                        operands->padding,
                        gw_tiling_make(output->size, extent),
                        gw_stage_headroom<float>(&step->stage),
                        (const float *)step->line_taps.data,
                        count,
                        count > input->size[axis] ? OUTSIDE_STRETCH : STRETCH,
                        axis,
                        gw_stack_fast_axis(input) == axis,
                        gw_stack_fast_axis(output) == axis,
                        axis == GW_Y && gw_stack_has_plain_rows(input, GW_FLOAT32, GW_VECTOR_BYTES),
                        axis == GW_Y && gw_stack_has_plain_rows(output, GW_FLOAT32, sizeof(float))};
    const bool box = step->route == GW_ROUTE_BOX_LINES;
    const bool smooth = step->route == GW_ROUTE_SMOOTH_LINES;
    const auto kernel = box                    ? lines_kernel<AS_BOX>
                        : smooth               ? lines_kernel<BY_NODES>
                        : count > plan.stretch ? lines_kernel<IN_STRETCHES>
                                               : lines_kernel<AT_ONCE>;
    return gw_launch_layers(job, gw_route_name(step->route), kernel, plan.tiling, output->layers,
                            dim3(GW_WARP, warps), gw_lines_bytes(count, warps), plan);
}
