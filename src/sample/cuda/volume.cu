/* Linear affine warps of volumes whose rows are unbroken, with taps read through the cache.
 *
 * A block makes 64 x 4 x 4 cells, and a warp 16 x 2 at a time: narrower warps measured slower. The
 * cache lines that a warp touches bound the speed, provided that a thread's set-up and its points
 * at the border cost little. That is what this kernel has over the direct one. */
#include "sample/cuda/points.cuh"

enum {
    COLUMNS = 16,
    SIDE = 4, /* rows and planes of a block */
    POINTS = 4
};

static_assert(COLUMNS * POINTS <= GW_TILE_OVERHANG, "tiles reach past the output");

struct volume_plan {
    cell_range interior[3], exterior[3];
    unsigned slabs; /* blocks along z in a layer */
};

typedef filter<2, float> linear;

GW_DEVICE linear filter_at(int64_t position) {
    return linear(GW_FILTER_LINEAR, fixed_fraction(position));
}

/* read(k, j, i) gives a tap. */
template <typename Reader>
GW_DEVICE float blend(const int64_t (&at)[3], Reader read) {
    float planes[2];
#pragma unroll
    for (int k = 0; k < 2; k++) {
        float rows[2];
#pragma unroll
        for (int j = 0; j < 2; j++) {
            const float taps[] = {read(k, j, 0), read(k, j, 1)};
            rows[j] = filter_at(at[GW_X])(taps);
        }
        planes[k] = filter_at(at[GW_Y])(rows);
    }
    return filter_at(at[GW_Z])(planes);
}

GW_RARELY void make_border_point(const gw_sampling &work, const char *layer, int64_t z, int64_t y,
                                 int64_t x, char *to) {
    const int64_t at[] = {z, y, x};
    int index[3][2];
#pragma unroll
    for (int i = 0; i < 6; i++)
        index[i / 2][i % 2] = (int)gw_index_outside(
            work.border.rule[i / 2], fixed_cell(at[i / 2]) + i % 2, work.input.size[i / 2]);
    if (is_cut_off(work, GW_Z, z) || is_cut_off(work, GW_Y, y) || is_cut_off(work, GW_X, x))
        return; /* it has the fill value already */
    float value[] = {blend(at, [&](int k, int j, int i) {
        const int plane = index[GW_Z][k], row = index[GW_Y][j], column = index[GW_X][i];
        return (plane | row | column) < 0
                   ? (float)work.border.fill
                   : gw_load<float>(work.input,
                                    layer + gw_stack_offset(&work.input, plane, row, column));
    })};
    round_for_mode(work, value);
    gw_store(work.output, to, value[0]);
}

static __global__ void GW_BOUNDS(COLUMNS *SIDE *SIDE, 4)
    volume_kernel(GW_PARAMETER gw_sampling work, GW_PARAMETER volume_plan plan) {
    const unsigned layer = work.output.layers == 1 ? 0 : blockIdx.z / plan.slabs;
    const int z = (blockIdx.z - layer * plan.slabs) * SIDE + threadIdx.z;
    const int y = blockIdx.y * SIDE + threadIdx.y, x = blockIdx.x * COLUMNS * POINTS + threadIdx.x;
    const int count = ((int)work.output.size[GW_X] - x + COLUMNS - 1) / COLUMNS;
    if (z >= (int)work.output.size[GW_Z] || y >= (int)work.output.size[GW_Y] || count <= 0)
        return;
    int64_t start[3], step[3];
    const auto project = [&](const gw_matrix *own) {
#pragma unroll
        for (int a = 0; a < 3; a++) {
            start[a] = to_fixed(gw_matrix_row(own, a, z, y, x) + GW_SLACK_FLOAT32);
            step[a] = to_fixed(own->at[a][GW_X] * COLUMNS);
        }
    };
    if (work.matrices.table)
        project(gw_layer_matrix(&work.matrices, layer));
    else /* apart, so that the entries are constant operands */
        project(&work.matrices.first);
    const char *from = layer ? gw_stack_layer(&work.input, layer) : work.input.data;
    const int pitch[] = {(int)work.input.stride[GW_Z], (int)work.input.stride[GW_Y]};
    float values[POINTS];
    unsigned border = 0;
    gw_with_tap_decoder<float>(work.input, [&](auto decode) {
        const int CELL = sizeof(typename decltype(decode)::Raw);
#pragma unroll
        for (int p = 0; p < POINTS; p++) {
            int64_t at[3], offset = 0;
            bool interior = true, exterior = false;
#pragma unroll
            for (int a = 0; a < 3; a++) {
                at[a] = start[a] + p * step[a];
                offset += (int64_t)fixed_cell(at[a]) * (a == GW_X ? CELL : pitch[a % 2]);
                interior &= plan.interior[a].holds(fixed_cell(at[a]));
                exterior |= plan.exterior[a].holds(fixed_cell(at[a]));
            }
            const char *corner = from + (interior ? offset : 0); /* keeps the loads together */
            const float value = blend(at, [&](int k, int j, int i) {
                return load_tap(decode, corner + k * pitch[GW_Z] + j * pitch[GW_Y] + i * CELL);
            });
            values[p] = interior ? value : (float)work.border.fill;
            border |= (!interior & !exterior & (p < count)) << p;
        }
    });
    char *to = (layer ? gw_stack_layer(&work.output, layer) : work.output.data) +
               gw_stack_offset(&work.output, z, y, x);
    const int64_t apart = work.output.stride[GW_X] * COLUMNS;
    round_for_mode(work, values);
    store_values(work.output, to, apart, count, values);
#pragma unroll 1
    for (; border; border &= border - 1) {
        const int p = __ffs(border) - 1;
        make_border_point(work, from, start[GW_Z] + p * step[GW_Z], start[GW_Y] + p * step[GW_Y],
                          start[GW_X] + p * step[GW_X], to + p * apart);
    }
}

gw_status gw_sample_volume(const gw_job *job, const gw_sampling *work, bool *done) {
    const char *name = "volume warp";
    const int64_t *to = work->output.size, slabs = gw_divide_up(to[GW_Z], SIDE);
    const double *along_x = work->matrices.steepest[GW_X];
    *done = work->dims == 3 && work->filter.kind == GW_FILTER_LINEAR && work->matrices.bounded &&
            work->real == GW_FLOAT32 && !moves_positions(work) &&
            !gw_probe_bars(job->probe, name) &&
            work->input.stride[GW_X] == gw_element_size(work->input.dtype) &&
            /* The direct kernel has blocks for outputs that are thin, or whose rows cross the
             * input's. */
            to[GW_Z] >= SIDE && to[GW_Y] >= SIDE && to[GW_X] >= COLUMNS &&
            along_x[GW_X] >= fmax(along_x[GW_Z], along_x[GW_Y]) &&
            gw_max(slabs * work->output.layers, gw_divide_up(to[GW_Y], SIDE)) <= GW_MAX_GRID_YZ;
    const point_grid ranges = plan_points(work);
    volume_plan plan = {{}, {}, (unsigned)slabs};
    for (int axis = GW_Z; axis <= GW_X; axis++) {
        *done &= work->input.size[axis] > 1 && llabs(work->input.stride[axis]) <= INT32_MAX &&
                 gw_max(work->input.size[axis], to[axis]) < GW_BOUNDED_REACH;
        plan.interior[axis] = ranges.interior[axis];
        plan.exterior[axis] = ranges.exterior[axis];
    }
    if (!*done)
        return GW_OK;
    const dim3 grid((unsigned)gw_divide_up(to[GW_X], COLUMNS * POINTS),
                    (unsigned)gw_divide_up(to[GW_Y], SIDE),
                    (unsigned)(slabs * work->output.layers));
    return gw_launch(job, name, volume_kernel, grid, dim3(COLUMNS, SIDE, SIDE), 0, *work, plan);
}
