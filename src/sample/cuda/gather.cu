/* The transpose of a linear affine warp in the data, without atomics. The outputs that read a cell
 * lie in a small box about its place under the inverse matrix. A thread tries each of them, which
 * bounds the speed, and adds those that have a weight, in a fixed order.
 *
 * The matrices may never leave the GPU, so a first kernel inverts them, and finds whether all of
 * their boxes are small. If not, the gradient is only cleared here, for spread.cu to add to. */
#include "sample/cuda/linear_points.cuh"

enum {
    LONGEST_SIDE = 8, /* of a box */
    FARTHEST = 12,    /* cells across its image, so that float32 places its points to 2^-21 */
    COLOURS = 3       /* layers that share a thread's weights */
};

/* Axis a of these is axis 3 - dims + a of the stacks, and the offsets come last. */
struct gather_map {
    double forward[3][4];
    double first[3][4]; /* from a cell to the lowest output of its box, before rounding down */
    int sides[3];
};

struct gather_table {
    int gathers;
    gather_map maps[1]; /* for each run of layers */
};

/* By cofactors. A layer's matrix keeps z. Returns whether the box is small. */
GW_DEVICE bool invert(const gw_matrix &matrix, int dims, double most_points, gather_map &map) {
    const auto at = [&](int row, int column) { return matrix.at[row % 3][column % 3]; };
    const auto cofactor = [&](int row, int column) {
        return at(row + 1, column + 1) * at(row + 2, column + 2) -
               at(row + 1, column + 2) * at(row + 2, column + 1);
    };
    const double scale =
        1 / (at(0, 0) * cofactor(0, 0) + at(0, 1) * cofactor(0, 1) + at(0, 2) * cofactor(0, 2));
    const int low = 3 - dims;
    double points = 1, across[3] = {};
    bool small = true;
    memset(&map, 0, sizeof map); /* blocks copy all of it */
    for (int i = 0; i < dims; i++) {
        double reach = 0, offset = 0;
        for (int j = 0; j < dims; j++) {
            map.forward[i][j] = at(low + i, low + j);
            map.first[i][j] = cofactor(low + j, low + i) * scale;
            reach += fabs(map.first[i][j]);
            offset -= map.first[i][j] * matrix.at[low + j][GW_W];
        }
        const double side = ceil(2 * reach - GW_SLACK_FLOAT64);
        map.forward[i][dims] = matrix.at[low + i][GW_W];
        map.first[i][dims] = offset - reach + 1;
        map.sides[i] = (int)fmin(side, LONGEST_SIDE);
        small &= side <= LONGEST_SIDE && fabs(offset) < GW_BOUNDED_REACH;
        points *= side;
        for (int row = 0; row < dims; row++)
            across[row] += fabs(at(low + row, low + i)) * side;
    }
    return small && points <= most_points &&
           fmax(fmax(across[0], across[1]), across[2]) <= FARTHEST;
}

static __global__ void GW_BOUNDS(THREADS, 1)
    invert_kernel(GW_PARAMETER gw_matrices matrices, int64_t count, int dims, double most_points,
                  gather_table *table) {
    bool small = true;
    for (int64_t i = threadIdx.x; i < count; i += THREADS)
        small &= invert(matrices.table ? matrices.table[i] : matrices.first, dims, most_points,
                        table->maps[i]);
    small = __syncthreads_and(small);
    if (threadIdx.x == 0)
        table->gathers = small;
}

/* A cell's box: its lowest output, and how far that output's position lies from the cell. */
template <int DIMS>
struct box {
    unsigned first[DIMS];
    float distance[DIMS];
};

template <int DIMS>
GW_DEVICE box<DIMS> box_of(const gather_map &map, const int (&cell)[3]) {
    const auto apply = [](const double(&row)[4], const double(&to)[DIMS]) {
        double sum = row[DIMS];
#pragma unroll
        for (int j = 0; j < DIMS; j++)
            sum += row[j] * to[j];
        return sum;
    };
    double own[DIMS], lowest[DIMS];
    box<DIMS> found;
#pragma unroll
    for (int a = 0; a < DIMS; a++)
        own[a] = cell[3 - DIMS + a];
#pragma unroll
    for (int a = 0; a < DIMS; a++) {
        found.first[a] = __double2int_rd(apply(map.first[a], own));
        lowest[a] = (int)found.first[a];
    }
#pragma unroll
    for (int a = 0; a < DIMS; a++)
        found.distance[a] = (float)(apply(map.forward[a], lowest) - own[a]);
    return found;
}

/* What all of a thread's cells share. */
template <int DIMS, int LAYERS>
struct gatherer {
    float step[DIMS][DIMS]; /* the matrix */
    int sides[DIMS];
    const char *layers[LAYERS];
};

/* Adds WIDTH outputs of a row, from column x on. A weight below the error of its position counts as
 * 0, so that a whole-pixel step takes nothing from a NaN beside it. */
template <int WIDTH, int DIMS, int LAYERS, typename Decoder>
GW_DEVICE void add_outputs(const gw_stack &cotangent, const gatherer<DIMS, LAYERS> &own,
                           Decoder decode, unsigned row, unsigned x, const float (&distance)[DIMS],
                           float (&sums)[LAYERS]) {
    typename Decoder::Raw values[WIDTH][LAYERS] = {};
    float weights[WIDTH];
#pragma unroll
    for (int i = 0; i < WIDTH; i++, x++) {
        weights[i] = 1;
#pragma unroll
        for (int a = 0; a < DIMS; a++)
            weights[i] *= __saturatef(
                1 - fabsf(i ? distance[a] + (float)i * own.step[a][DIMS - 1] : distance[a]));
        const int offset = (int)(row + x * (unsigned)cotangent.stride[GW_X]);
        const bool counts = (weights[i] > 0x1p-21F) & (x < (unsigned)cotangent.size[GW_X]);
#pragma unroll
        for (int l = 0; l < LAYERS; l++)
            if (counts)
                values[i][l] = __ldg((const typename Decoder::Raw *)(own.layers[l] + offset));
    }
#pragma unroll
    for (int i = 0; i < WIDTH * LAYERS; i++)
        sums[i % LAYERS] += weights[i / LAYERS] * decode(values[i / LAYERS][i % LAYERS]);
}

template <int WIDTH, int DIMS, int LAYERS, typename Decoder>
GW_DEVICE void add_box(const gw_stack &cotangent, const gatherer<DIMS, LAYERS> &own, Decoder decode,
                       const box<DIMS> &from, float (&sums)[LAYERS]) {
    constexpr int Y = DIMS - 2, X = DIMS - 1;
#pragma unroll 1
    for (int k = 0; k < (DIMS == 3 ? own.sides[0] : 1); k++) {
        const unsigned z = DIMS == 3 ? from.first[0] + k : 0;
        if (z >= (unsigned)cotangent.size[GW_Z])
            continue;
#pragma unroll 1
        for (int i = 0; i < own.sides[X]; i += WIDTH) {
            float start[DIMS], distance[DIMS], down = 0;
#pragma unroll
            for (int a = 0; a < DIMS; a++)
                start[a] = from.distance[a] + (float)i * own.step[a][X] +
                           (DIMS == 3 ? (float)k * own.step[a][0] : 0);
#pragma unroll 1
            for (unsigned j = 0, y = from.first[Y]; j < own.sides[Y]; j++, y++, down++) {
#pragma unroll
                for (int a = 0; a < DIMS; a++)
                    distance[a] = start[a] + down * own.step[a][Y];
                if (y < (unsigned)cotangent.size[GW_Y])
                    add_outputs<WIDTH>(cotangent, own, decode,
                                       z * (unsigned)cotangent.stride[GW_Z] +
                                           y * (unsigned)cotangent.stride[GW_Y],
                                       from.first[X] + i, distance, sums);
            }
        }
    }
}

/* A group of fewer than LAYERS takes its last layer again. */
template <int DIMS, int LAYERS>
static __global__ void GW_BOUNDS(THREADS, 4)
    gather_kernel(GW_PARAMETER gw_sampling work, GW_PARAMETER point_patches plan,
                  const gather_table *table, int64_t first_group) {
    __shared__ gather_map map;
    const gw_corner corner = gw_block_corner(plan.tiling, first_group);
    const point_layers layers = layers_of(work, plan, corner);
    const gw_stack &gradient = work.input, &cotangent = work.output;
    const bool gathers = table->gathers;
    const gather_map *given =
        table->maps + (work.matrices.table ? layers.matrix - work.matrices.table : 0);
    if (threadIdx.x < sizeof map / sizeof(int))
        ((int *)&map)[threadIdx.x] = ((const int *)given)[threadIdx.x];
    __syncthreads();
    if (layers.first >= layers.end)
        return;
    const int last = (int)(layers.end - 1 - layers.first) >> plan.lane_shift;
    gatherer<DIMS, LAYERS> own;
#pragma unroll
    for (int i = 0; i < DIMS * DIMS; i++) {
        own.step[i / DIMS][i % DIMS] = (float)map.forward[i / DIMS][i % DIMS];
        own.sides[i / DIMS] = map.sides[i / DIMS];
    }
    const char *from = gw_layer_at(cotangent, layers.first);
    char *to = gw_layer_at(gradient, layers.first);
#pragma unroll
    for (int l = 0; l < LAYERS; l++)
        own.layers[l] = from + min(l, last) * layers.step * gw_stack_layer_step(&cotangent);
#pragma unroll 1
    for (int pass = 0; pass < PASSES; pass++) {
        const int2 place = place_in_patch(plan, pass);
        const int cell[] = {(int)corner.z, (int)corner.y + place.y, (int)corner.x + place.x};
        if (cell[GW_Y] >= (int)gradient.size[GW_Y] || cell[GW_X] >= (int)gradient.size[GW_X])
            continue;
        float sums[LAYERS] = {};
        if (gathers) {
            const box<DIMS> near = box_of<DIMS>(map, cell);
            if (cotangent.dtype != GW_FLOAT32)
                add_box<3>(cotangent, own, gw_half_decoder{cotangent.dtype}, near, sums);
            else if (own.sides[DIMS - 1] <= 3)
                add_box<3>(cotangent, own, gw_native_decoder<float>(), near, sums);
            else
                add_box<4>(cotangent, own, gw_native_decoder<float>(), near, sums);
        }
        char *at = to + (cell[GW_Z] * (int)gradient.stride[GW_Z] +
                         cell[GW_Y] * (int)gradient.stride[GW_Y] +
                         cell[GW_X] * (int)gradient.stride[GW_X]);
#pragma unroll
        for (int l = 0; l < LAYERS; l++, at += layers.step * gw_stack_layer_step(&gradient))
            if (l <= last)
                *(float *)at = sums[l];
    }
}

int64_t gw_gather_bytes(const gw_job *job, const gw_sampling *work) {
    const gw_dtype dtype = work->output.swapped ? GW_DTYPE_DEFAULT : work->output.dtype;
    bool suits = suits_linear_points(job, work) && !work->map.coords.data &&
                 !work->matrices.projective && !gw_probe_bars(job->probe, "gather") &&
                 (dtype == GW_FLOAT32 || dtype == GW_FLOAT16 || dtype == GW_BFLOAT16);
    for (int axis = 3 - work->dims; axis <= GW_X; axis++)
        suits &= work->border.rule[axis] == GW_BOUNDARY_CONSTANT && !work->limit[axis];
    return suits ? sizeof(gather_table) + gw_matrix_runs(work) * sizeof(gather_map) : 0;
}

gw_status gw_sample_gather(const gw_job *job, const gw_sampling *work, void *table) {
    /* As many tries for each output as take the time of its atomics. */
    double most_points = work->dims == 3 ? 64 : 36;
    for (int axis = GW_Z; axis <= GW_X; axis++)
        most_points *= (double)work->output.size[axis] / (double)work->input.size[axis];
    GW_TRY(gw_launch(job, "inverse matrices", invert_kernel, 1, THREADS, 0, work->matrices,
                     gw_matrix_runs(work), work->dims, most_points, (gather_table *)table));
    const bool alone = work->run == 1;
    const point_patches plan = plan_patches(work, work->input.size, alone ? 1 : COLOURS);
    const auto kernel = work->dims == 3 ? (alone ? gather_kernel<3, 1> : gather_kernel<3, COLOURS>)
                                        : (alone ? gather_kernel<2, 1> : gather_kernel<2, COLOURS>);
    return gw_launch_layers(job, "gather", kernel, plan.tiling, plan.grouping.count, THREADS, 0,
                            *work, plan, (const gather_table *)table);
}
