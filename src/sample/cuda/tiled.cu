/* Affine warps of layers, and of volumes whose planes stay apart as in deskewing, through shared
 * memory.
 *
 * A block makes a tile of up to 64 x 64 pixels from a copy of the box of input that it reads.
 * Interleaved colours are copied together and share their weights; so are four at a time of many
 * interleaved layers. The input's fastest axis is called x here, so a transposed one is no
 * different.
 *
 * A warp covers 16 x 2 pixels and marches down the tile. Memory bounds the linear filter, and
 * shared-memory bank conflicts the cubic one, so the pitch is chosen to make them few. */
#include "sample/cuda/box.cuh"

enum {
    WARP_COLUMNS = 16,
    BATCH = 4,        /* pixels that a thread computes before it stores */
    TILE_SIDE = 64,   /* a larger tile leaves too few blocks on a multiprocessor */
    LEAST_TILE = 512, /* pixels; a matrix that shrinks more than this allows is sampled directly */
    MOST_THREADS = 256,
    BANK_BYTES = 128,
    SMALL_WORK = 1 << 17 /* cells that take less time than the search for a pitch */
};

static_assert((int)TILE_SIDE <= GW_TILE_OVERHANG, "tiles reach past the output");

/* Whether the cells from `first` to `last` all have the fill value. */
GW_DEVICE bool is_exterior(const gw_sampling &work, int axis, int first, int last) {
    return (work.border.rule[axis] == GW_BOUNDARY_CONSTANT || work.limit[axis] == GW_LIMIT_FILL) &&
           (last < 0 || first >= (int)work.input.size[axis]);
}

/* Whether any of them has. */
GW_DEVICE bool meets_fill(const gw_sampling &work, int axis, int first, int last) {
    return is_exterior(work, axis, last, first);
}

/* What the fill adds to a pixel, given its first tap and its fractions in fixed point. */
template <int TAPS>
GW_RARELY float fill_share(const gw_sampling &work, const tile_plan &plan, int64_t y, int64_t x) {
    const float fill = (float)work.border.fill * plan.headroom.factor;
    float taps[TAPS];
#pragma unroll
    for (int i = 0; i < TAPS; i++)
        taps[i] = is_exterior(work, GW_X, fixed_cell(x) + i, fixed_cell(x) + i) ? fill : 0;
    const float row = filter<TAPS, float>(GW_FILTER_CUBIC, fixed_fraction(x))(taps);
#pragma unroll
    for (int j = 0; j < TAPS; j++)
        taps[j] = is_exterior(work, GW_Y, fixed_cell(y) + j, fixed_cell(y) + j) ? fill : row;
    return plan.headroom.restore(filter<TAPS, float>(GW_FILTER_CUBIC, fixed_fraction(y))(taps));
}

/* The decoder for a box's cells, which are normalised. A `Cell` of 2 bytes may be a float. */
template <typename Cell, typename Use>
GW_DEVICE void with_box_decoder(const gw_stack &input, const tile_plan &plan, Use use) {
    if constexpr (sizeof(Cell) == sizeof(float))
        use(gw_native_decoder<float>());
    else if (sizeof(Cell) == 1 || !gw_cell_is(GW_KIND_FLOAT, input.dtype))
        use(gw_integer_decoder<Cell>{plan.integer_zero});
    else if constexpr (sizeof(Cell) == 2)
        use(gw_half_decoder{input.dtype});
}

/* `corner` is the first tap's first colour. */
template <int TAPS, int COLOURS, typename Decoder>
GW_DEVICE float blend(const tile_plan &plan, const Decoder &decode, const char *corner,
                      const filter<TAPS, float> &down, const filter<TAPS, float> &across) {
    typedef typename Decoder::Raw Cell;
    float rows[TAPS];
#pragma unroll
    for (int j = 0; j < TAPS; j++) {
        const Cell *row = (const Cell *)(corner + j * plan.pitch);
        float taps[TAPS];
#pragma unroll
        for (int i = 0; i < TAPS; i++)
            taps[i] = decode(row[i * COLOURS]);
        rows[j] = across(taps);
    }
    return down(rows);
}

/* Deals out a warp's rows of RGB pixels, so that values[k] becomes cell threadIdx.x + k *
 * blockDim.x of its row and stores fill whole sectors. Since 3 * 11 is 1 modulo the row's 8 or 16
 * threads, each thread needs one cell of each colour. */
template <int COLOURS>
GW_DEVICE void deal_rgb(float (&values)[COLOURS][BATCH]) {
#pragma unroll
    for (int i = 0; i < BATCH; i++) {
        float dealt[COLOURS];
#pragma unroll
        for (int c = 0; c < COLOURS; c++)
            dealt[c] = __shfl_sync(~0U, values[c][i], (threadIdx.x - c) * 11 & (blockDim.x - 1),
                                   blockDim.x);
#pragma unroll
        for (int k = 0; k < COLOURS; k++) {
            const int colour = (threadIdx.x + k * blockDim.x) % COLOURS;
            values[k][i] = colour == 0 ? dealt[0] : colour == 1 ? dealt[1] : dealt[2];
        }
    }
}

/* The two parts of a complex cell go as one, so that stores fill whole sectors. */
template <int COLOURS>
GW_DEVICE void store_pairs(char *to, int64_t step, int count,
                           const float (&values)[COLOURS][BATCH]) {
#pragma unroll
    for (int i = 0; i < BATCH; i++, to += step)
        if (i < count)
            __stcg((float2 *)to, make_float2(values[0][i], values[1][i]));
}

/* A kernel is for the linear or the cubic filter, or with OTHERS for the rest of those of its taps.
 */
template <typename Cell, int TAPS, int COLOURS, bool OTHERS = false>
static __global__ void GW_BOUNDS(MOST_THREADS, COLOURS == 1 && TAPS == 2 ? 5 : 4)
    tiled_kernel(GW_PARAMETER gw_sampling work, GW_PARAMETER tile_plan plan, gw_first_block first) {
    char *box = gw_shared<char>();
    const int PIXEL = COLOURS * sizeof(Cell), BEFORE = gw_taps_before(TAPS);
    const gw_filter kind = !OTHERS    ? GW_FILTER_CUBIC
                           : TAPS > 4 ? work.filter.kind
                                      : GW_FILTER_SPLINE3;
    constexpr bool SCALES = OVERSHOOTS<TAPS> && sizeof(Cell) > 1; /* a bfloat16 can overflow too */
    /* Gathered layers share sectors of memory, so their blocks follow one another. */
    const bool gathers = COLOURS == GATHERED && plan.gathers;
    const int64_t block_y = first.y + blockIdx.y, block_z = first.z + blockIdx.z;
    const int64_t layer = (gathers ? blockIdx.x : block_z) * COLOURS;
    const int top = (int)(gathers ? block_z : block_y) * plan.height;
    const int left = (int)(gathers ? block_y : blockIdx.x) * plan.width;
    const int width = min(plan.width, (int)work.output.size[GW_X] - left);
    const int height = min(plan.height, (int)work.output.size[GW_Y] - top);
    const int sweep = BATCH * blockDim.y, swept = (height + sweep - 1) & -sweep;
    const gw_matrix *matrix = gw_layer_matrix(&work.matrices, layer);
    const int z = COLOURS == 1 && plan.depth ? (unsigned)layer % plan.depth : 0;
    const auto project = [&](int axis) {
        const int row = plan.matrix_row[axis];
        return project_tile<TAPS>(matrix, row, OTHERS ? work.margin[row] : 0, z, top, left, swept,
                                  width);
    };
    const tile_axis y = project(GW_Y), x = project(GW_X);
    const bool exterior =
        is_exterior(work, GW_Y, y.first, y.last) || is_exterior(work, GW_X, x.first, x.last);
    const bool on_edge =
        meets_fill(work, GW_Y, y.first, y.last) || meets_fill(work, GW_X, x.first, x.last);
    int lead = 0;
    if (!exterior)
        lead = load_box<Cell, TAPS, COLOURS>(work, plan, gw_stack_layer(&work.input, layer), y, x,
                                             swept, width, box);
    const int column = threadIdx.z * blockDim.x + threadIdx.x;
    if (column >= width)
        return;

    /* From here positions count from the box's corner to a pixel's first tap. */
    int64_t at_y =
        y.origin + y.down * threadIdx.y + y.across * column - ((int64_t)(y.first + BEFORE) << 32);
    int64_t at_x =
        x.origin + x.down * threadIdx.y + x.across * column - ((int64_t)(x.first + BEFORE) << 32);
    const int64_t step_y = y.down * blockDim.y, step_x = x.down * blockDim.y;
    const float gain = (float)gw_layer_factor(&work.gain, layer);
    const float offset = (float)gw_layer_factor(&work.offset, layer);
    const float filled = fmaf(gain, (float)work.border.fill, offset);
    const int64_t step = work.output.stride[GW_Y] * blockDim.y;
    char *to = gw_stack_layer(&work.output, layer) +
               gw_stack_offset(&work.output, 0, top + (int)threadIdx.y, left + column);
    const bool deals = COLOURS == 3 && work.output.stride[GW_X] == 3 * sizeof(float) &&
                       gw_stack_layer_step(&work.output) == sizeof(float) &&
                       !(width & (blockDim.x - 1)) && !(height & (blockDim.y - 1));
    const int64_t colour_step = gw_stack_layer_step(&work.output) * (deals ? blockDim.x : 1);
    to -= deals ? threadIdx.x * 2 * sizeof(float) : 0;
    int remaining = (height - (int)threadIdx.y + (int)blockDim.y - 1) >> (31 - __clz(blockDim.y));
#pragma unroll 1
    for (; remaining > 0; remaining -= BATCH, to += BATCH * step) {
        float values[COLOURS][BATCH];
        if (!exterior)
            with_box_decoder<Cell>(work.input, plan, [&](auto decode) {
#pragma unroll
                for (int i = 0; i < BATCH; i++, at_y += step_y, at_x += step_x) {
                    const filter<TAPS, float> down(kind, fixed_fraction(at_y)),
                        across(kind, fixed_fraction(at_x), SCALES ? plan.headroom.factor : 1);
                    const char *taps =
                        box + lead + fixed_cell(at_y) * plan.pitch + fixed_cell(at_x) * PIXEL;
#pragma unroll
                    for (int c = 0; c < COLOURS; c++) {
                        const float sum = blend<TAPS, COLOURS>(
                            plan, decode, taps + c * sizeof(Cell), down, across);
                        const float value = SCALES ? plan.headroom.restore(sum) : sum;
                        values[c][i] = COLOURS == 1 ? fmaf(gain, value, offset) : value;
                    }
                }
            });
        if (on_edge) {
#pragma unroll
            for (int i = 0; i < BATCH; i++) {
                const int64_t from_y = at_y - (BATCH - i) * step_y + ((int64_t)y.first << 32);
                const int64_t from_x = at_x - (BATCH - i) * step_x + ((int64_t)x.first << 32);
                const int cell_y = fixed_cell(from_y), cell_x = fixed_cell(from_x);
                /* Weights may miss a sum of 1, and the fill must be exact. */
                if (exterior || is_exterior(work, GW_Y, cell_y, cell_y + TAPS - 1) ||
                    is_exterior(work, GW_X, cell_x, cell_x + TAPS - 1) ||
                    is_cut_off(work, GW_Y, from_y + ((int64_t)BEFORE << 32)) ||
                    is_cut_off(work, GW_X, from_x + ((int64_t)BEFORE << 32))) {
#pragma unroll
                    for (int c = 0; c < COLOURS; c++)
                        values[c][i] = filled;
                } else if (sizeof(Cell) < sizeof(float) && plan.adds_fill) {
                    const float share = gain * fill_share<TAPS>(work, plan, from_y, from_x);
#pragma unroll
                    for (int c = 0; c < COLOURS; c++)
                        values[c][i] += share;
                }
            }
        }
        if constexpr (COLOURS == 2)
            if (plan.stores_pairs) {
                store_pairs(to, step, remaining, values);
                continue;
            }
        if constexpr (COLOURS == 3)
            if (deals)
                deal_rgb(values);
#pragma unroll
        for (int c = 0; c < COLOURS; c++) {
            round_for_mode(work, values[c]);
            store_values(work.output, to + c * colour_step, step, remaining, values[c]);
        }
    }
}

/* ---- Choosing the tile ---- */

/* Makes the input's fastest axis its x. The matrices stay as they are, since a table of them is on
 * the GPU. */
static gw_sampling along_fast_axis(const gw_sampling *given, tile_plan *plan) {
    gw_sampling work = *given;
    const int fast = gw_stack_fast_axis(&given->input), slow = GW_Y + GW_X - fast;
    gw_stack_swap_axes(&work.input, fast, GW_X);
    work.border.rule[GW_Y] = given->border.rule[slow];
    work.border.rule[GW_X] = given->border.rule[fast];
    plan->matrix_row[GW_Y] = slow;
    plan->matrix_row[GW_X] = fast;
    return work;
}

/* The layers that a block takes: 1 for plain rows, 2 to 4 if interleaved, or 0 for neither. Only
 * float32 comes in pairs, as complex64 does. */
static int count_colours(const gw_sampling *work, int cell_bytes, bool *gathers) {
    const gw_stack *input = &work->input;
    const int64_t colours = input->stride[GW_X] / cell_bytes;
    *gathers = false;
    if (colours == 1)
        return 1;
    if (gw_stack_layer_step(input) != cell_bytes || work->scaled)
        return 0;
    if ((colours == 3 || colours == 4 || (colours == 2 && cell_bytes == sizeof(float))) &&
        work->run == colours)
        return (int)colours;
    uint64_t starts = (uintptr_t)input->data | input->stride[GW_Y] | input->stride[GW_X];
    for (int axis = 0; axis < input->layer_axes - 1; axis++)
        starts |= input->layer_stride[axis];
    *gathers = work->run % GATHERED == 0 && starts % (GATHERED * cell_bytes) == 0;
    return *gathers ? GATHERED : 0;
}

static bool has_aligned_pairs(gw_stack output) {
    return gw_stack_join_colours(&output, 2) &&
           gw_stack_has_plain_rows(&output, GW_FLOAT32, sizeof(float2));
}

static void encode_fill(const gw_sampling *work, tile_plan *plan) {
    const gw_stack *input = &work->input;
    const gw_element fill = gw_element_from_double(work->border.fill, input->dtype);
    const float held = (float)gw_element_to_double(fill, input->dtype);
    plan->adds_fill = held != (float)work->border.fill && !isnan(held) && !work->limit[GW_X];
    for (size_t at = 0; at < sizeof plan->fill_bits && !plan->adds_fill;
         at += gw_element_size(input->dtype))
        gw_element_write((char *)&plan->fill_bits + at, input->dtype, input->swapped, fill);
}

/* Sizes the box for the plan's tile, and returns its bytes with room for any choice of pitch. */
static int64_t size_box(const gw_sampling *work, int pixel_bytes, tile_plan *plan) {
    int64_t cells[3];
    for (int axis = GW_Y; axis <= GW_X; axis++) {
        const double *slope = work->matrices.steepest[plan->matrix_row[axis]];
        const double span = slope[GW_Y] * (plan->height - 1) + slope[GW_X] * (plan->width - 1);
        cells[axis] = (int64_t)ceil(span + GW_SLACK_FLOAT32) + work->filter.taps;
    }
    const int64_t chunks = gw_divide_up(cells[GW_X] * pixel_bytes + CHUNK - 1, CHUNK);
    plan->rows = (int)cells[GW_Y];
    plan->chunks = (int)(plan->gathers ? cells[GW_X] : chunks);
    return cells[GW_Y] * (chunks * CHUNK + BANK_BYTES) + CHUNK;
}

/* Roughly, the turns that a few warps, `columns` wide, take to load one tap each. */
static int count_bank_turns(const double *y, const double *x, int columns, int pixel_bytes,
                            int pitch) {
    const int far = 1 << 10; /* keeps positions positive */
    const int shift = gw_shift_for(columns);
    int turns = 0;
    for (int trial = 0; trial < 4; trial++) {
        int word[GW_WARP] = {0}, loads[GW_WARP] = {0}, most = 0;
        for (int lane = 0; lane < GW_WARP; lane++) {
            const int row = lane >> shift, column = lane & (columns - 1);
            const int cell_y = (int)(far + 0.25 * trial + y[GW_Y] * row + y[GW_X] * column);
            const int cell_x = (int)(far + 1.4 * trial + x[GW_Y] * row + x[GW_X] * column);
            const int at = (cell_y * pitch + cell_x * pixel_bytes) / 4, bank = at & (GW_WARP - 1);
            loads[bank] += word[bank] != at;
            word[bank] = at;
            most = max(most, loads[bank]);
        }
        turns += most;
    }
    return turns;
}

static int choose_pitch(const gw_sampling *work, const tile_plan *plan, int columns,
                        int pixel_bytes) {
    const int least = plan->gathers
                          ? (int)gw_divide_up(plan->chunks * pixel_bytes, CHUNK) * CHUNK
                          : plan->chunks * CHUNK + (int)(work->input.stride[GW_Y] & (CHUNK - 1));
    const double *y = work->matrices.first.at[plan->matrix_row[GW_Y]];
    const double *x = work->matrices.first.at[plan->matrix_row[GW_X]];
    if (work->output.layers * work->output.size[GW_Y] * work->output.size[GW_X] < SMALL_WORK)
        return least;
    int best = least, fewest = INT32_MAX;
    for (int pitch = least; pitch < least + BANK_BYTES; pitch += CHUNK) {
        const int turns = count_bank_turns(y, x, columns, pixel_bytes, pitch);
        if (turns < fewest) {
            best = pitch;
            fewest = turns;
        }
    }
    return best;
}

/* False if no tile that repays the copy has a box that fits. */
static bool choose_tile(const gw_sampling *work, int pixel_bytes, tile_plan *plan, dim3 *block) {
    plan->width = power_holding(work->output.size[GW_X], WARP_COLUMNS, TILE_SIDE);
    plan->height = power_holding(work->output.size[GW_Y], 2 * BATCH, TILE_SIDE);
    bool shrunk = false;
    while (size_box(work, pixel_bytes, plan) > GW_PLAIN_SHARED_BYTES) {
        if (plan->width * plan->height <= LEAST_TILE)
            return false;
        (plan->width > plan->height ? plan->width : plan->height) /= 2;
        shrunk = true;
    }
    /* Many pixels a thread outweigh its set-up, but a large box needs more threads to fill it. And
     * only 8 rows of a box start in different banks, so a warp that runs down them is narrower. */
    const double(*slope)[3] = work->matrices.steepest;
    const bool steep =
        slope[plan->matrix_row[GW_Y]][GW_X] > 4 * slope[plan->matrix_row[GW_X]][GW_X];
    const bool tall = plan->height >= 4 * BATCH, narrow = tall && steep && work->filter.taps > 2;
    const int columns = narrow ? WARP_COLUMNS / 2 : WARP_COLUMNS;
    *block = dim3(columns, narrow || (tall && shrunk) ? 4 : 2, plan->width / columns);
    plan->pitch = choose_pitch(work, plan, columns, pixel_bytes);
    return true;
}

template <typename Cell, int COLOURS>
static auto kernel_for_filter(int taps) {
    return taps == 2 ? tiled_kernel<Cell, 2, COLOURS> : tiled_kernel<Cell, 4, COLOURS>;
}

template <typename Cell>
static auto kernel_for(int colours, int taps) {
    if constexpr (sizeof(Cell) == sizeof(float))
        if (colours == 2)
            return kernel_for_filter<Cell, 2>(taps);
    return colours == 1   ? kernel_for_filter<Cell, 1>(taps)
           : colours == 3 ? kernel_for_filter<Cell, 3>(taps)
                          : kernel_for_filter<Cell, 4>(taps);
}

/* NULL if there is none: the cubic spline and the widest filters have one only for plain float32,
 * which a spline's coefficients are. */
static auto choose_kernel(const gw_sampling &work, int bytes, int colours) {
    const int taps = work.filter.taps;
    if (work.filter.kind <= GW_FILTER_CUBIC)
        return bytes == 1   ? kernel_for<uint8_t>(colours, taps)
               : bytes == 2 ? kernel_for<uint16_t>(colours, taps)
                            : kernel_for<float>(colours, taps);
    return bytes != sizeof(float) || colours != 1 || work.filter.kind == GW_FILTER_SPLINE2 ? NULL
           : taps == 4 ? tiled_kernel<float, 4, 1, true>
                       : tiled_kernel<float, 6, 1, true>;
}

static void add_planes_to_layers(gw_stack *stack, int64_t depth) {
    const int axis = stack->layers > 1 ? stack->layer_axes++ : stack->layer_axes - 1;
    stack->layer_size[axis] = depth;
    stack->layer_stride[axis] = stack->stride[GW_Z];
    stack->layers *= depth;
    stack->size[GW_Z] = 1;
    stack->stride[GW_Z] = 0;
}

/* Makes each plane of a volume a layer, if it reads only the same plane of the input. */
static gw_sampling by_planes(const gw_sampling *given, tile_plan *plan) {
    gw_sampling work = *given;
    const int64_t depth = work.output.size[GW_Z];
    if (work.dims == 2 || !work.matrices.keeps_planes || work.filter.order ||
        depth > work.input.size[GW_Z] || work.output.layers * depth > INT32_MAX)
        return work;
    add_planes_to_layers(&work.input, depth);
    add_planes_to_layers(&work.output, depth);
    work.matrices.layers_each *= depth;
    work.dims = 2;
    work.run = 1;
    plan->depth = (unsigned)depth;
    return work;
}

gw_status gw_sample_tiled(const gw_job *job, const gw_sampling *given, bool *done) {
    const char *name = "tiled warp";
    tile_plan plan = {};
    dim3 block;
    const gw_sampling flat = by_planes(given, &plan);
    const bool is_line = flat.input.size[GW_Y] > 1 && flat.input.stride[GW_Y] == 0;
    *done = flat.matrices.bounded && flat.dims == 2 && flat.filter.taps > 1 && !flat.coarse &&
            flat.real == GW_FLOAT32 && !moves_positions(&flat) && !is_line &&
            !gw_probe_bars(job->probe, name);
    if (!*done)
        return GW_OK;
    const gw_sampling work = along_fast_axis(&flat, &plan);
    const int64_t *from = work.input.size, *to = work.output.size;
    const int bytes = gw_element_size(work.input.dtype);
    const int colours = count_colours(&work, bytes, &plan.gathers);
    const int64_t longest = gw_max(gw_max(from[GW_Y], from[GW_X]), gw_max(to[GW_Y], to[GW_X]));
    const auto kernel = choose_kernel(work, bytes, colours);
    *done = colours && kernel && longest < GW_BOUNDED_REACH &&
            choose_tile(&work, colours * bytes, &plan, &block);
    if (!*done)
        return GW_OK;
    const int64_t groups = work.output.layers / colours;
    const int64_t down = gw_divide_up(to[GW_Y], plan.height),
                  across = gw_divide_up(to[GW_X], plan.width);
    const int64_t by_rows[3] = {groups, down, across}, by_layers[3] = {down, across, groups};
    encode_fill(&work, &plan);
    plan.integer_zero = gw_integer_zero(work.input.dtype);
    plan.stores_pairs = colours == 2 && has_aligned_pairs(work.output);
    plan.headroom = filter_headroom<float>::make();
    const int shared_bytes = (int)gw_divide_up(plan.rows * plan.pitch + CHUNK, CHUNK) * CHUNK;
    return gw_launch_grid(job, name, kernel, plan.gathers ? by_layers : by_rows, block,
                          shared_bytes, work, plan);
}
