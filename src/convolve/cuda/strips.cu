/* Direct float32 correlation with 2D kernels of up to 9x9 over small images, where a tile's set-up
 * and borders would cost as much as its sums. A team of 8 to 32 lanes walks down a strip of four
 * columns for each lane, with no barrier between warps. Its inputs pass through a ring of 16 rows
 * in shared memory, loaded one step ahead. Each step a lane forms 4x4 outputs in registers, with
 * the taps as kernel arguments. Columns are resolved once for a strip, so a border costs nothing.
 */
#include "convolve/cuda/direct.h"
#include "cuda/headroom.h"
#include "cuda/walk.cuh"

enum {
    THREADS = 128,
    HALO = GW_SMALL_SIDE - 1,
    RING_ROWS = 16,        /* a step, its halo, and the next step */
    COLUMNS = GW_QUAD + 1, /* that a lane loads, a team's width apart; the last is in the halo */
    BLOCKS_TOGETHER = 6,   /* on a multiprocessor with the most shared memory */
    BLOCKS_PLANNED = 4,    /* enough to keep it busy, with longer stretches */
    LONGEST_STRETCH = 256,
    LEAST_BUSY_TAPS = 42, /* arithmetic then bounds plain float32 rows, at any size */
    /* Tiles are faster from both of these on; the second is for each multiprocessor. */
    LEAST_TILED_SIDE = 384,
    LEAST_TILED_CELLS = 1 << 17
};

typedef gw_vector<float> quad;

struct strip_taps {
    int height, width;
    float at[GW_SMALL_SIDE][GW_SMALL_SIDE + 1];
    gw_headroom<float> headroom;
};

/* What a launch adds to the plan. */
struct layout {
    gw_tiling tiling; /* into stretches of strips, one for each team */
    int64_t stretches;
    int lane_shift, pitch;
    bool fills;        /* some rule is the constant one */
    bool aligned_rows; /* of float32 outputs that hold whole quads */
};

/* A lane's view of its stretch. */
struct stretch {
    const char *input; /* the plane's first cell */
    int columns[COLUMNS];
    int top, rows;     /* of the input; `top` may lie outside it */
    char *output;      /* the stretch's first cell */
    int height, width; /* of its outputs, 0 for a spare team */
    float *ring;
    int lane;
};

GW_INLINE int ring_floats(const layout &launch) {
    /* The extra row of lanes keeps the teams of a warp out of each other's banks. */
    return RING_ROWS * launch.pitch + (launch.lane_shift < 5 ? 1 << launch.lane_shift : 0);
}

GW_DEVICE int bounded(const gw_operands &operands, int axis, int i) {
    const int n = (int)operands.arrays.input.size[axis];
    return (unsigned)i < (unsigned)n
               ? i
               : (int)gw_index_outside(operands.padding.border.rule[axis], i, n);
}

GW_DEVICE stretch find_stretch(const strip_taps &taps, const layout &launch,
                               const gw_operands &operands, float *shared) {
    const gw_stack &input = operands.arrays.input, &output = operands.arrays.output;
    const int team = threadIdx.x >> launch.lane_shift;
    const uint32_t index = blockIdx.x * (THREADS >> launch.lane_shift) + team;
    const bool spare = index >= launch.stretches;
    const gw_corner corner = gw_corner_of(launch.tiling, spare ? 0U : index);
    stretch own;
    own.lane = threadIdx.x - (team << launch.lane_shift);
    own.ring = shared + team * ring_floats(launch);
    own.input = gw_cell_at(input, {corner.layer, corner.z, 0, 0});
    own.output = gw_cell_at(output, corner);
    own.height =
        spare ? 0 : min((int)launch.tiling.step[GW_Y], (int)(output.size[GW_Y] - corner.y));
    own.width = min((int)launch.tiling.step[GW_X], (int)(output.size[GW_X] - corner.x));
    own.top = (int)(corner.y + operands.padding.origin[GW_Y]);
    own.rows = own.height + taps.height - 1;
    /* Cells that no output needs repeat the last that one does. */
#pragma unroll
    for (int i = 0; i < COLUMNS; i++)
        own.columns[i] =
            bounded(operands, GW_X,
                    (int)(corner.x + operands.padding.origin[GW_X]) +
                        min(own.lane + (i << launch.lane_shift), own.width + taps.width - 2));
    return own;
}

GW_DEVICE float *ring_row(const layout &launch, const stretch &own, int row) {
    return own.ring + (row & (RING_ROWS - 1)) * launch.pitch;
}

/* Loads four rows, in the background or through registers. */
template <bool BACKGROUND, bool FILLS, typename Decoder>
GW_DEVICE void load_rows(const layout &launch, const gw_operands &operands, const stretch &own,
                         const int (&rows)[GW_QUAD], Decoder decode, float *to) {
    typedef typename Decoder::Raw Raw;
    const int down = (int)operands.arrays.input.stride[GW_Y];
    const int along = (int)operands.arrays.input.stride[GW_X];
    const auto each = [&](auto use) {
#pragma unroll
        for (int row = 0; row < GW_QUAD; row++)
#pragma unroll
            for (int i = 0; i < COLUMNS; i++)
                use(row * COLUMNS + i, i < GW_QUAD || own.lane < HALO,
                    FILLS && (rows[row] | own.columns[i]) < 0,
                    own.input + (int64_t)rows[row] * down + (int64_t)own.columns[i] * along,
                    to + row * launch.pitch + (i << launch.lane_shift));
    };
    Raw held[GW_QUAD * COLUMNS];
    if (!BACKGROUND)
        each([&](int i, bool, bool fills, const char *at, float *) {
            held[i] = __ldg((const Raw *)(fills ? own.input : at));
        });
    const float fill = (float)operands.padding.border.fill;
    each([&](int i, bool wanted, bool fills, const char *at, float *cell) {
        if (wanted && BACKGROUND && !fills)
            gw_async_copy(cell, at);
        else if (wanted)
            *cell = fills ? fill : decode(held[i]);
    });
}

GW_DEVICE void load_step(const layout &launch, const gw_operands &operands, const stretch &own,
                         int first) {
    const gw_stack &input = operands.arrays.input;
    int rows[GW_QUAD];
#pragma unroll
    for (int row = 0; row < GW_QUAD; row++)
        rows[row] = bounded(operands, GW_Y, own.top + min(first + row, own.rows - 1));
    float *to = ring_row(launch, own, first) + own.lane;
    const gw_native_decoder<float> native;
    if (!gw_is_native<float>(input))
        gw_with_decoder<float>(input, [&](auto decode) {
            load_rows<false, true>(launch, operands, own, rows, decode, to);
        });
    else if (launch.fills)
        load_rows<GW_HAS_ASYNC_COPY, true>(launch, operands, own, rows, native, to);
    else
        load_rows<GW_HAS_ASYNC_COPY, false>(launch, operands, own, rows, native, to);
}

/* Each row of taps reads one more input row and meets the latest four. */
template <int WIDTH>
GW_DEVICE void correlate_step(const strip_taps &taps, const layout &launch, const stretch &own,
                              int first, quad (&sums)[GW_QUAD]) {
    constexpr int QUADS = (WIDTH + 2 * GW_QUAD - 2) / GW_QUAD;
    quad window[GW_QUAD + HALO][QUADS];
    const float *from = NULL;
#pragma unroll
    for (int row = 0; row < GW_QUAD + HALO; row++, from += launch.pitch) {
        const int y = row - (GW_QUAD - 1);
        if (y > 0 && y >= taps.height)
            return;
        if (row % GW_QUAD == 0)
            from = ring_row(launch, own, first + row) + own.lane * GW_QUAD;
#pragma unroll
        for (int i = 0; i < QUADS; i++)
            window[row][i] = ((const quad *)from)[i];
#pragma unroll
        for (int down = 0; down < GW_QUAD && y >= 0; down++)
#pragma unroll
            for (int tap = 0; tap < WIDTH; tap++)
#pragma unroll
                for (int x = 0; x < GW_QUAD; x++)
                    sums[down].at[x] =
                        (y == 0 && tap == 0 ? -0.0F : sums[down].at[x]) +
                        taps.at[y][tap] *
                            window[y + down][(x + tap) / GW_QUAD].at[(x + tap) % GW_QUAD];
    }
}

GW_DEVICE void store_step(const layout &launch, const gw_stack &output, const stretch &own,
                          int first, const quad (&sums)[GW_QUAD]) {
    const int down = (int)output.stride[GW_Y], along = (int)output.stride[GW_X];
    char *to = own.output + (int64_t)first * down;
    if (launch.aligned_rows) {
        const int rows = own.lane * GW_QUAD < own.width ? own.height - first : 0;
#pragma unroll
        for (int row = 0; row < GW_QUAD; row++)
            if (row < rows)
                ((quad *)(to + (int64_t)row * down))[own.lane] = sums[row];
        return;
    }
    /* By way of the ring's spent rows, so that neighbouring lanes write neighbouring cells. */
    float *spent = ring_row(launch, own, first);
    __syncwarp();
#pragma unroll
    for (int row = 0; row < GW_QUAD; row++)
        ((quad *)(spent + row * launch.pitch))[own.lane] = sums[row];
    __syncwarp();
    gw_with_encoder<float>(output, [&](auto store) {
#pragma unroll 1
        for (int row = first; row < min(first + GW_QUAD, own.height);
             row++, to += down, spent += launch.pitch)
#pragma unroll
            for (int i = 0; i < GW_QUAD; i++)
                if (const int x = own.lane + (i << launch.lane_shift); x < own.width)
                    store(to + (int64_t)x * along, spent[x]);
    });
}

template <int WIDTH>
static __global__ void GW_BOUNDS(THREADS, BLOCKS_TOGETHER)
    strips_kernel(GW_PARAMETER strip_taps taps, GW_PARAMETER layout launch,
                  GW_PARAMETER gw_operands operands) {
    const stretch own = find_stretch(taps, launch, operands, gw_shared<float>());
    const int lead = ((taps.height + GW_QUAD - 2) & -GW_QUAD) + GW_QUAD;
#pragma unroll 1
    for (int first = -lead; first < (int)launch.tiling.step[GW_Y]; first += GW_QUAD) {
        if (first + lead < own.rows)
            load_step(launch, operands, own, first + lead);
        gw_async_commit();
        if (first < 0)
            continue;
        gw_async_wait(2);
        __syncwarp();
        quad sums[GW_QUAD];
        correlate_step<WIDTH>(taps, launch, own, first, sums);
        taps.headroom.restore((float(&)[GW_QUAD * GW_QUAD]) sums);
        store_step(launch, operands.arrays.output, own, first, sums);
        if (__all_sync(~0U, first + GW_QUAD >= own.height))
            return;
        __syncwarp();
    }
}

static bool fits_int(const gw_stack *stack) {
    return stack->size[GW_Y] < INT32_MAX / 2 && stack->size[GW_X] < INT32_MAX / 2 &&
           llabs(stack->stride[GW_Y]) < INT32_MAX && llabs(stack->stride[GW_X]) < INT32_MAX;
}

/* The widest team that leaves few lanes idle. */
static int lane_shift_for(const gw_operands *operands) {
    const int64_t width = operands->arrays.output.size[GW_X];
    int shift = 5;
    while (shift > 3 && gw_round_up(width, GW_QUAD << shift) * 7 > gw_round_up(width, 32) * 8)
        shift--;
    return shift;
}

/* Long stretches read the least halo, and whole waves of them leave no processor idle. */
static layout lay_out(const gw_job *job, const gw_operands *operands) {
    const gw_stack *output = &operands->arrays.output;
    layout launch;
    launch.lane_shift = lane_shift_for(operands);
    const int64_t width = GW_QUAD << launch.lane_shift, height = output->size[GW_Y];
    const int64_t strips =
        output->layers * output->size[GW_Z] * gw_divide_up(output->size[GW_X], width);
    const int64_t wave =
        (int64_t)job->gpu.multiprocessors * BLOCKS_PLANNED * (THREADS >> launch.lane_shift);
    const int64_t waves = gw_divide_up(strips * gw_divide_up(height, LONGEST_STRETCH), wave);
    const int64_t step[3] = {1, gw_round_up(gw_divide_up(height, waves * wave / strips), GW_QUAD),
                             width};
    launch.tiling = gw_tiling_make(output->size, step);
    launch.stretches = output->layers * gw_tiling_count(&launch.tiling);
    const gw_boundary *rule = operands->padding.border.rule;
    launch.fills = rule[GW_Y] == GW_BOUNDARY_CONSTANT || rule[GW_X] == GW_BOUNDARY_CONSTANT;
    launch.pitch = (int)width + HALO;
    launch.aligned_rows = output->size[GW_X] % GW_QUAD == 0 &&
                          gw_stack_has_plain_rows(output, GW_FLOAT32, sizeof(quad));
    return launch;
}

bool gw_strips_suit(const gw_job *job, gw_dtype real, const gw_operands *operands) {
    const gw_stack *input = &operands->arrays.input, *output = &operands->arrays.output;
    const bool small = gw_min(output->size[GW_Y], output->size[GW_X]) < LEAST_TILED_SIDE ||
                       gw_cell_count(output->layers, output->size) <
                           (double)LEAST_TILED_CELLS * job->gpu.multiprocessors;
    const int64_t *reach = operands->padding.reach;
    const int64_t taps =
        (reach[GW_Y] - output->size[GW_Y] + 1) * (reach[GW_X] - output->size[GW_X] + 1);
    const bool busy =
        taps >= LEAST_BUSY_TAPS && gw_stack_has_plain_rows(input, GW_FLOAT32, sizeof(quad));
    return real == GW_FLOAT32 && (small || busy) && !gw_probe_bars(job->probe, GW_STRIPS_KERNEL) &&
           !operands->weighting.interpolate && gw_is_decodable<float>(input->dtype) &&
           gw_stack_fast_axis(input) == GW_X && gw_stack_colours(input) == 1 && fits_int(input) &&
           fits_int(output) && lay_out(job, operands).stretches < INT32_MAX;
}

gw_status gw_strips_launch(const gw_job *job, const gw_small_taps *small,
                           const gw_operands *operands) {
    strip_taps taps = {small->height,
                       small->width,
                       {},
                       gw_headroom<float>::from(small->exponent, small->magnitude)};
    for (int y = 0; y < taps.height; y++)
        for (int x = 0; x < taps.width; x++)
            taps.at[y][x] = (float)small->column[x][y];
    void (*const kernels[GW_SMALL_SIDE])(strip_taps, layout, gw_operands) = {
        strips_kernel<1>, strips_kernel<2>, strips_kernel<3>, strips_kernel<4>, strips_kernel<5>,
        strips_kernel<6>, strips_kernel<7>, strips_kernel<8>, strips_kernel<9>};
    const layout launch = lay_out(job, operands);
    const int teams = THREADS >> launch.lane_shift;
    return gw_launch(job, GW_STRIPS_KERNEL, kernels[taps.width - 1],
                     (unsigned)gw_divide_up(launch.stretches, teams), THREADS,
                     teams * ring_floats(launch) * sizeof(float), taps, launch, *operands);
}
