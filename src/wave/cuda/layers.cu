/* The absorbing layers of a transposed step on a large 3D grid, in a launch before the march. It
 * takes the recursion of transposed.h from the step's field to d2(u) - d1(v), the one value that
 * the march then reads for each layer. As in chip.cu, u and v never leave the multiprocessor.
 *
 * blockIdx.y counts the faces. Memory bounds it: 8 values for each cell of a layer. */
#include "wave/cuda/echo.cuh"

enum {
    R = GW_WAVE_TERM_REACH,
    THREADS = 128,
    RESIDENT_BLOCKS = 5,
    SPREAD = 4 /* times the blocks of a walk; those along x come last, and should be short */
};

typedef gw_march_shape<float, 2, R, 1, 1, 1> T;
typedef gw_vector<float> Vector;
typedef gw_wave_scheme<float> Scheme;

GW_DEVICE Vector field_at(const gw_wave_grid &grid, const float *field, gw_wave_at at) {
    return gw_vector_at(field + gw_wave_cell(&grid, at.z, at.y, at.x));
}

/* A thread walks through the layer along z or y. */
template <int AXIS>
GW_DEVICE void walk(const Scheme &scheme, int side, const float *field) {
    const gw_wave_grid &grid = scheme.grid;
    const gw_wave_slab &slab = grid.slab[AXIS][side];
    const int column = blockIdx.x * THREADS + threadIdx.x, across = grid.width / T::LANES;
    const int other = column / across, x = column % across * T::LANES;
    const auto place = [&](int i) {
        return AXIS == GW_Z ? gw_wave_at{i, other, x} : gw_wave_at{other, i, x};
    };
    if (other >= grid.size[GW_Z + GW_Y - AXIS])
        return;
    Vector term[2 * R + 1] = {}; /* of the lines from R before line i */
#pragma unroll 1
    for (int i = slab.first; i < slab.first + slab.size + 2 * R; i++) {
        Vector u = {}, v = {};
        if (gw_wave_slab_holds(&slab, i))
            gw_wave_echo<T>(gw_wave_recall_echo<T, AXIS, float>(grid, side, place(i)),
                            field_at(grid, field, place(i)), u, v);
#pragma unroll
        for (int r = -R; r <= R; r++) {
            term[R + r] = r < R ? term[R + r + 1] : Vector{};
            gw_wave_add<T>(scheme.second[AXIS][r < 0 ? -r : r], u, term[R + r]);
            if (r != 0)
                gw_wave_add<T>(r < 0 ? -scheme.first[AXIS][-r] : scheme.first[AXIS][r], v,
                               term[R + r]);
        }
        if ((unsigned)(i - R) < (unsigned)grid.size[AXIS])
            *gw_wave_term_at<AXIS>(grid, side, place(i - R)) = term[0];
    }
}

/* Along x, a block takes whole rows of the layer, each with a vector of zeros at both ends. */
GW_DEVICE void take_rows(const Scheme &scheme, int side, const float *field) {
    const gw_wave_grid &grid = scheme.grid;
    const gw_wave_slab &slab = grid.slab[GW_X][side];
    __shared__ Vector us[THREADS + 2], vs[THREADS + 2];
    Vector &u = us[threadIdx.x + 1], &v = vs[threadIdx.x + 1];
    const int across = slab.size / T::LANES + 2, each = THREADS / across,
              own = threadIdx.x / across;
    const int x = slab.first + (threadIdx.x % across - 1) * T::LANES;
    const int rows = grid.size[GW_Z] * grid.size[GW_Y];
    u = v = {};
    if (threadIdx.x < 2)
        us[threadIdx.x * (THREADS + 1)] = vs[threadIdx.x * (THREADS + 1)] = {};
    for (int first = blockIdx.x * each; first < rows; first += gridDim.x * each) {
        const int row = first + own;
        const gw_wave_at at = {row / grid.size[GW_Y], row % grid.size[GW_Y], x};
        const bool inside = own < each && row < rows && (unsigned)x < (unsigned)grid.width;
        if (inside && gw_wave_slab_holds(&slab, x))
            gw_wave_echo<T>(gw_wave_recall_echo<T, GW_X, float>(grid, side, at),
                            field_at(grid, field, at), u, v);
        __syncthreads();
        if (inside)
            *gw_wave_term_at<GW_X>(grid, side, at) = gw_wave_hear_row<T>(scheme, u.at, v.at, {});
        __syncthreads();
    }
}

static __global__ void GW_BOUNDS(THREADS, RESIDENT_BLOCKS)
    layers_kernel(GW_PARAMETER Scheme scheme, const float *field) {
    const int axis = blockIdx.y / 2, side = blockIdx.y % 2;
    if (!scheme.grid.layer[axis][side])
        return;
    if (axis == GW_Z)
        walk<GW_Z>(scheme, side, field);
    else if (axis == GW_Y)
        walk<GW_Y>(scheme, side, field);
    else
        take_rows(scheme, side, field);
}

bool gw_wave_marches_halves(const gw_wave_grid *grid) {
    bool suits = grid->dtype == GW_FLOAT32 && grid->reach == R;
    for (int face = 0; face < 6; face++) {
        const int axis = face / 2, cells = grid->slab[axis][face % 2].size;
        /* A term needs room, a row a block, and a thread's cells no more than one of two layers. */
        suits &= cells == 0 || (cells >= R && cells <= (THREADS - 2) * T::LANES &&
                                grid->model[axis] >= 2 * (R + T::LANES));
    }
    return suits;
}

gw_status gw_wave_gpu_layers(const gw_job *job, const gw_wave_grid *grid, int64_t step) {
    const int64_t columns = gw_max(grid->size[GW_Z], grid->size[GW_Y]) * (grid->width / T::LANES);
    const dim3 blocks((unsigned)gw_divide_up(columns, THREADS) * SPREAD, 6);
    return gw_launch(job, "transposed wave layers", layers_kernel, blocks, THREADS, 0,
                     gw_wave_scheme_from<float>(grid), (const float *)grid->field[step % 2]);
}
