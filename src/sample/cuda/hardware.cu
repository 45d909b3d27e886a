/* Sampling CUDA layered arrays with the texture units.
 *
 * The kernel rounds each position to 1/256 of a texel itself and passes it in texels, which float32
 * holds exactly for any array. The units then see the weights that the CPU uses, and apply the
 * clamp and constant rules. Their wrap and mirror modes need normalized coordinates, which are too
 * coarse for a wide array, so a point with a tap under those rules is blended from single texels.
 * Memory bounds the speed. */
#include "sample/cuda/points.cuh"

enum {
    POINTS = 8, /* fetches in flight */
    WARP_COLUMNS = 16,
    GROUP_LAYERS = 4
};

/* In a kernel, `input.data` is the table of arrays. */
GW_DEVICE float fetch(const gw_sampling &work, bool linear, int64_t layer, float y, float x) {
    const gw_array *array = (const gw_array *)work.input.data + (uint64_t)layer / GW_ARRAY_LAYERS;
    return tex2DLayered<float>(__ldg(linear ? &array->linear : &array->point), x, y,
                               (int)((uint64_t)layer % GW_ARRAY_LAYERS));
}

struct texel_source {
    template <typename Use>
    GW_DEVICE void with_plane(const gw_sampling &work, int64_t layer, int64_t, Use use) {
        use([&](int64_t y, int64_t x) {
            return fetch(work, false, layer, (int)y + 0.5F, (int)x + 0.5F);
        });
    }
};

template <int TAPS, bool PICKING>
static __global__ void GW_BOUNDS(POINT_THREADS, 3)
    hardware_kernel(GW_PARAMETER gw_sampling work, GW_PARAMETER point_grid grid,
                    gw_first_block first) {
    const point_thread thread = find_thread<POINTS>(work, grid, first);
    if (thread.count <= 0)
        return;
    const located<2, POINTS, float> points =
        locate_points<2, POINTS, float>(work, grid, thread, TAPS);
    float at[POINTS][2];
#pragma unroll
    for (int i = 0; i < POINTS; i++)
#pragma unroll
        for (int a = 0; a < 2; a++)
            at[i][a] = points.cell[i][a] + (TAPS == 1 ? 0.5F : 0.5F + points.fraction[i][a]);
    char *to = output_cell(work, thread);
#pragma unroll 1
    for (int l = 0; l < thread.group.layers; l++, to += gw_stack_layer_step(&work.output)) {
        float values[POINTS];
        unsigned interior = points.interior;
        if (interior) {
#pragma unroll
            for (int i = 0; i < POINTS; i++) {
                int64_t layer = thread.group.first + l;
                if (PICKING) {
                    layer = interior >> i & 1 ? pick_layer(work, thread, i) : GW_OUTSIDE;
                    interior &= ~((layer == GW_OUTSIDE) << i);
                }
                values[i] = fetch(work, TAPS == 2, gw_max(layer, 0), at[i][0], at[i][1]);
            }
        }
#pragma unroll
        for (int i = 0; i < POINTS; i++)
            values[i] = interior >> i & 1 ? values[i] : (float)work.border.fill;
        store_points<2>(work, thread, thread.group.first + l, to, values);
    }
    if (points.border)
        sample_border<2, TAPS, texel_source>(work, thread, points.border, filter_headroom<float>{});
}

/* The usual warp, with nothing that the units cannot do themselves. Its positions cost so little
 * that a block keeps to one layer, which suits the memory better. */
static __global__ void __launch_bounds__(POINT_THREADS)
    affine_kernel(GW_PARAMETER gw_sampling work, GW_PARAMETER point_grid grid,
                  gw_first_block first) {
    const point_thread thread = find_thread<POINTS>(work, grid, first);
    const int layer = (int)thread.group.first;
    const gw_matrix *matrix = gw_layer_matrix(&work.matrices, layer);
    const int64_t finest = (1LL << 32) / (work.filter.taps == 1 ? 1 : GW_COARSE_STEPS);
    int64_t position[2], step[2];
#pragma unroll
    for (int a = 0; a < 2; a++) {
        const double exact = gw_matrix_row(matrix, GW_Y + a, 0, thread.y, thread.x);
        position[a] = to_fixed(exact + GW_SLACK_FLOAT32) + finest / 2;
        step[a] = to_fixed(matrix->at[GW_Y + a][GW_X] * blockDim.x);
    }
    float values[POINTS];
#pragma unroll
    for (int i = 0; i < POINTS; i++) {
        float at[2];
        bool interior = true;
#pragma unroll
        for (int a = 0; a < 2; position[a] += step[a], a++) {
            at[a] = fixed_cell(position[a]) + (0.5F + fixed_fraction(position[a] & -finest));
            interior &= grid.interior[GW_Y + a].holds(fixed_cell(position[a]));
        }
        values[i] = (float)work.border.fill;
        if (interior)
            values[i] = tex2DLayered<float>(grid.texture, at[1], at[0], layer);
    }
    float *to = (float *)output_cell(work, thread);
    const float gain = (float)gw_layer_factor(&work.gain, layer);
    const float offset = (float)gw_layer_factor(&work.offset, layer);
#pragma unroll
    for (int i = 0; i < POINTS; i++)
        if (i < thread.count)
            __stcg(to + i * blockDim.x, work.scaled ? fmaf(gain, values[i], offset) : values[i]);
}

gw_status gw_sample_hardware(const gw_job *job, const gw_sampling *work) {
    gw_sampling with_table = *work;
    with_table.input.data = (char *)work->arrays->table.data;
    point_grid grid = plan_points(work);
    bool affine = !work->map.coords.data && work->matrices.bounded && work->arrays->count == 1 &&
                  gw_stack_has_plain_rows(&work->output, GW_FLOAT32, sizeof(float));
    for (int axis = GW_Y; axis <= GW_X; axis++) {
        if (work->border.rule[axis] == GW_BOUNDARY_CLAMP)
            grid.interior[axis] = {-GW_BOUNDED_REACH, 2 * GW_BOUNDED_REACH};
        else if (work->border.rule[axis] == GW_BOUNDARY_CONSTANT)
            grid.interior[axis] = {1 - work->filter.taps,
                                   (unsigned)work->input.size[axis] + work->filter.taps - 1};
        else
            affine = false;
    }
    grid.texture =
        work->filter.taps == 1 ? work->arrays->each[0].point : work->arrays->each[0].linear;
    if (affine && !gw_probe_bars(job->probe, "hardware warp"))
        return launch_points(job, "hardware warp", affine_kernel, work, grid, POINTS, WARP_COLUMNS,
                             1);
    const bool picking = work->map.picks.data;
    const auto kernel = work->filter.taps == 1
                            ? (picking ? hardware_kernel<1, true> : hardware_kernel<1, false>)
                            : (picking ? hardware_kernel<2, true> : hardware_kernel<2, false>);
    return launch_points(job, "hardware sampling", kernel, &with_table, grid, POINTS, WARP_COLUMNS,
                         GROUP_LAYERS);
}

static __global__ void write_kernel(GW_PARAMETER gw_stack values, GW_PARAMETER gw_tiling tiling,
                                    const gw_array *arrays, int64_t first_layer,
                                    int64_t grid_layer) {
    gw_corner at = gw_block_corner(tiling, grid_layer);
    at.y += threadIdx.y;
    at.x += threadIdx.x;
    const int64_t layer = first_layer + at.layer;
    if (at.x < values.size[GW_X] && at.y < values.size[GW_Y])
        surf2DLayeredwrite(gw_load<float>(values, gw_cell_at(values, at)),
                           arrays[layer / GW_ARRAY_LAYERS].surface, (int)at.x * (int)sizeof(float),
                           (int)at.y, (int)(layer % GW_ARRAY_LAYERS));
}

gw_status gw_arrays_write(const gw_job *job, const gw_arrays *arrays, int64_t first_layer,
                          const gw_stack *values) {
    const dim3 block(GW_WARP, POINT_THREADS / GW_WARP);
    const int64_t step[3] = {1, block.y, block.x};
    const gw_tiling tiling = gw_tiling_make(values->size, step);
    return gw_launch_layers(job, "texture upload", write_kernel, tiling, values->layers, block, 0,
                            *values, tiling, (const gw_array *)arrays->table.data, first_layer);
}
