/* The step for 2D shots that fit on the chip, forward or transposed. For a whole launch a block
 * holds one tile of a shot: both fields and the layers' memories in shared memory, and the
 * energy or image in registers. Only the tile's rim, the receivers' rows and the history
 * go out in each step.
 *
 * Most warps are workers, each thread with a strip of rows. The rest are helpers: they feed and
 * record while the workers update, and then meet the shot's other blocks and fetch the halo while
 * the workers take the layers, which need none.
 *
 * Forward, the bits are those of the other kernels. A transposed step starts with the layers'
 * recursion where batch.cu's ends with it, so one run cannot use both.
 *
 * Shared memory's bandwidth and the latency of the meeting bound it about equally. */
#include "wave/cuda/chip_helpers.cuh"
#include "wave/cuda/chip_layers.cuh"

/* Row j of a strip has bit j after each of these. */
enum {
    PUBLISHED = 0, /* others read it */
    FED = STRIP,
    BANDED = 2 * STRIP, /* along z */
    MIRRORED = 3 * STRIP
};

struct strip {
    int row, column, rows; /* within the tile */
    int cell;              /* the first, within the shot */
    int term;              /* where the first row has that of the band along x; or 0 */
    unsigned flags, x_faces;
    Vector total[STRIP];
};

#define FOR_STRIP(own, j) _Pragma("unroll") for (int j = 0; j < STRIP; j++) if (j < (own).rows)

template <int R>
GW_DEVICE void place_strip(const Scheme &scheme, const gw_wave_points &points, const Tile &tile,
                           strip &own) {
    const int across = tile.size[GW_X], rows = tile.size[GW_Z];
    const int each = (rows - 1) / (WORKERS / across) / 2 * 2 + 2;
    own.row = threadIdx.x / across * each;
    own.column = threadIdx.x % across;
    own.rows = min(each, rows - own.row);
    const int x = (tile.first[GW_X] + own.column) * LANES;
    const gw_wave_edge_band &band = tile.band[GW_X];
    const int line = line_of(band, own.column);
    own.cell = (tile.first[GW_Z] + own.row) * (int)scheme.grid.plane + x;
    own.term = line < 0
                   ? 0
                   : band.arrays + GW_WAVE_BAND_TERM * band.vectors + own.row * band.across + line;
    own.x_faces = gw_wave_edges(scheme, GW_X, x, LANES) & scheme.free_sides[GW_X];
    own.flags = 0;
#pragma unroll 1
    for (int j = 0; j < own.rows; j++) {
        const int row = own.row + j, z = tile.first[GW_Z] + row;
        const bool rim = row < R || row >= rows - R || own.column == 0 || own.column == across - 1;
        const bool heard = points.receivers && z >= points.heard[0] && z < points.heard[1];
        const bool mirrored = gw_wave_edges(scheme, GW_Z, z, 1) & scheme.free_sides[GW_Z];
        own.flags |= ((unsigned)(rim || heard) << PUBLISHED |
                      (unsigned)(z >= points.fed[0] && z < points.fed[1]) << FED |
                      (unsigned)(line_of(tile.band[GW_Z], row) >= 0) << BANDED |
                      (unsigned)mirrored << MIRRORED)
                     << j;
    }
}

/* Brings the strip's fields in, or takes them out. A value that is not finite stays so, and is
 * looked for only here. */
template <int R, bool BACK>
GW_DEVICE void move_fields(const gw_wave_grid &grid, const Tile &tile, int shot, const strip &own,
                           bool in) {
    float check = 0;
#pragma unroll 1
    for (int j = 0; j < own.rows; j++) {
        for (int parity = 0; parity < 2; parity++) {
            Vector *held = held_field<R>(tile, parity) + (own.row + j) * tile.pitch + own.column;
            Vector *stored =
                (Vector *)(global_field<BACK>(grid, shot, parity) + own.cell + j * grid.plane);
            const Vector value = in ? *stored : *held;
            *(in ? held : stored) = value;
            GW_FOR_LANES(shape<R>, i) check = fma(value.at[i], 0.0F, check);
        }
    }
    if (check != 0)
        *grid.not_finite = 1;
}

/* Those, the totals and the bands. */
template <int R, bool BACK>
GW_DEVICE void move_tile(const gw_wave_grid &grid, const Tile &tile, int shot, strip &own,
                         bool in) {
    float *totals = (float *)(BACK ? grid.image : grid.energy);
    FOR_STRIP(own, j) {
        Vector *total =
            (Vector *)(totals + shot * grid.apart[BACK ? GW_WAVE_ADJOINT : GW_WAVE_SUMMARY] +
                       ((int)gw_fresh(own.cell) + j * (int)grid.plane));
        if (in && totals)
            own.total[j] = *total;
        else if (totals)
            *total = own.total[j];
    }
    move_fields<R, BACK>(grid, tile, shot, own, in);
    move_band<GW_X, BACK>(grid, tile, shot, in);
    move_band<GW_Z, BACK>(grid, tile, shot, in);
}

/* The sums of gw_wave_laplacian() for two rows, which share most of their neighbours, short of the
 * edges along z. `term` is the first row's in the band along x, or 0. */
template <int R>
GW_DEVICE void add_pair(const Scheme &scheme, const Tile &tile, const strip &own,
                        const Vector *field, int pitch, int term, int band_pitch, Vector value[2],
                        Vector sum[2]) {
    typedef shape<R> T;
    const float *weight = scheme.second[GW_Z];
    Vector d2[2];
#pragma unroll
    for (int k = 0; k < 2; k++) {
        value[k] = field[k * pitch];
        d2[k] =
            gw_wave_along_row<T>(scheme, {}, 0, (const float *)(field + k * pitch), {{value[k]}})
                .row[0];
        if (term)
            gw_wave_add<T>(1.0F, gw_shared<Vector>()[term + k * band_pitch], d2[k]);
    }
#pragma unroll 1
    for (unsigned faces = own.x_faces; faces; faces &= faces - 1) {
        const int x = (tile.first[GW_X] + (int)gw_fresh(own.column)) * LANES;
#pragma unroll
        for (int k = 0; k < 2; k++)
            if (faces & 1)
                gw_wave_subtract_images<T, 0>(scheme, x, (const float *)(field + k * pitch), d2[k]);
            else
                gw_wave_subtract_images<T, 1>(scheme, x, (const float *)(field + k * pitch), d2[k]);
    }
#pragma unroll
    for (int line = -R; line <= R + 1; line++) {
        const Vector cells = line == 0 || line == 1 ? value[line & 1] : field[line * pitch];
#pragma unroll
        for (int k = 0; k < 2; k++) {
            const int r = line < k ? k - line : line - k;
            if (r <= R)
                gw_wave_add<T>(weight[r], cells, r ? sum[k] : d2[k]);
            if (r == 0)
                gw_wave_add<T>(1.0F, d2[k], sum[k]);
        }
    }
}

template <int R>
GW_DEVICE void add_z_edges(const Scheme &scheme, const Tile &tile, const strip &own, int row,
                           unsigned flags, const Vector *cells, Vector &sum) {
    const gw_wave_edge_band &band = tile.band[GW_Z];
    const int z = tile.first[GW_Z] + row;
    if (flags & 1U << BANDED)
        gw_wave_add<shape<R>>(1.0F,
                              gw_shared<Vector>()[band.arrays + GW_WAVE_BAND_TERM * band.vectors +
                                                  line_of(band, row) * band.across + own.column],
                              sum);
    else if (flags & 1U << MIRRORED)
        gw_wave_across_rows<shape<R>, GW_Z>(scheme, {z, 0, 0, 0, true},
                                            gw_wave_edges(scheme, GW_Z, z, 1), (const float *)cells,
                                            tile.pitch * LANES, *cells, sum);
}

template <int R, bool BACK>
GW_DEVICE void update(const Scheme &scheme, const Tile &tile, const strip &own,
                      const float *factors, const arrays now, int parity) {
    typedef shape<R> T;
    const int pitch = tile.pitch, plane = (int)scheme.grid.plane,
              band_pitch = tile.band[GW_X].across;
    const int to_other = parity ? -tile.field : tile.field;
    Vector *field = held_field<R>(tile, parity) + own.row * pitch + own.column;
    unsigned flags = own.flags;
#pragma unroll 1
    for (int j = 0, cell = own.cell; j < own.rows;
         j += 2, cell += 2 * plane, field += 2 * pitch, flags >>= 2) {
        Vector value[2], factor[2], sum[2] = {}, fed[2] = {};
#pragma unroll
        for (int k = 0; k < 2; k++) {
            factor[k] = gw_vector_at(factors + (cell + k * plane));
            if (flags >> k & 1U << FED)
                fed[k] = gw_vector_at(now.fed + (cell + k * plane));
            if (BACK && now.kept && j + k < own.rows)
                gw_prefetch(now.kept + (cell + k * plane));
        }
        add_pair<R>(scheme, tile, own, field, pitch, own.term ? own.term + j * band_pitch : 0,
                    band_pitch, value, sum);
        if (flags & (3U << BANDED | 3U << MIRRORED)) {
#pragma unroll
            for (int k = 0; k < 2; k++)
                add_z_edges<R>(scheme, tile, own, own.row + j + k, flags >> k, field + k * pitch,
                               sum[k]);
        }
#pragma unroll
        for (int k = 0; k < 2; k++) {
            Vector &other = field[to_other + k * pitch];
            const bool exists = k == 0 || j + k < own.rows;
            float unchecked = 0;
            Vector next = gw_wave_leap<T>(value[k], other, factor[k], sum[k], unchecked);
            gw_wave_add<T>(1.0F, fed[k], next);
            if (exists)
                other = next;
            if (flags >> k & 1U << PUBLISHED)
                *(Vector *)(now.next + (cell + k * plane)) = next;
            if (!BACK && now.kept && exists)
                *(Vector *)(now.kept + (cell + k * plane)) =
                    gw_wave_change<T>(factor[k], sum[k], fed[k]);
        }
    }
}

/* Adds the field's square, or going BACK, the field times the history. */
template <int R, bool BACK>
GW_DEVICE void add_up(const gw_wave_grid &grid, const Tile &tile, strip &own, const Vector *field,
                      const float *kept) {
    const int cell = (int)gw_fresh(own.cell), pitch = tile.pitch;
    Vector by[STRIP];
    FOR_STRIP(own, j) {
        if (BACK)
            by[j] = gw_vector_at(kept + (cell + j * (int)grid.plane));
    }
    field += own.row * pitch + own.column;
    FOR_STRIP(own, j) {
        const Vector value = field[j * pitch];
        gw_wave_add_product<shape<R>>(value, BACK ? by[j] : value, own.total[j]);
    }
}

template <int R, bool BACK>
GW_DEVICE void take_layers(const Scheme &scheme, const Tile &tile, const Vector *field) {
    if (BACK) {
        answer<R, GW_X>(tile, field);
        answer<R, GW_Z>(tile, field);
        meet_in_block();
        hear<R, GW_X>(scheme, tile);
        hear<R, GW_Z>(scheme, tile);
    } else {
        absorb<R, GW_X>(scheme, tile, field);
        absorb<R, GW_Z>(scheme, tile, field);
    }
}

template <int R, bool BACK>
GW_DEVICE void work(const Scheme &scheme, const gw_wave_points &points, const Tile &tile,
                    const launching &run, int shot) {
    const gw_wave_grid &grid = scheme.grid;
    const arrays *steps = gw_shared<head>()->steps;
    const float *factors = (const float *)grid.factor + shot * grid.apart[GW_WAVE_MODEL];
    strip own;
    place_strip<R>(scheme, points, tile, own);
    move_tile<R, BACK>(grid, tile, shot, own, true);
    for (int done = 0, all = (int)(run.last - run.first);; done++) {
        const int parity = ((int)run.first + done) & 1;
        meet_in_block();
        const Vector *field = held_field<R>(tile, parity);
        if (done < all)
            take_layers<R, BACK>(scheme, tile, field);
        if (done > 0 && steps[!parity].sums)
            add_up<R, BACK>(grid, tile, own, field, steps[!parity].kept);
        meet_in_block();
        if (done == all)
            break;
        update<R, BACK>(scheme, tile, own, factors, steps[parity], parity);
    }
    move_tile<R, BACK>(grid, tile, shot, own, false);
}

template <int R, bool BACK>
static __global__ void __launch_bounds__(WORKERS + HELPERS, 1)
    chip_kernel(GW_PARAMETER Scheme scheme, GW_PARAMETER gw_wave_points points,
                GW_PARAMETER gw_wave_chip_plan plan, GW_PARAMETER launching run) {
    Tile &tile = gw_shared<head>()->tile;
    const int shot = run.first_shot + blockIdx.x / run.tiles, across = plan.cut[GW_X].tiles;
    if (threadIdx.x == 0)
        gw_wave_chip_place(&plan, blockIdx.x % run.tiles / across, blockIdx.x % across, &tile);
    for (int i = GW_WAVE_CHIP_HEAD + threadIdx.x; i < plan.vectors; i += WORKERS + HELPERS)
        gw_shared<Vector>()[i] = {};
    __syncthreads();
    if (threadIdx.x < WORKERS)
        work<R, BACK>(scheme, points, tile, run, shot);
    else
        help<R, BACK>(scheme.grid, points, tile, run, shot);
}

gw_status gw_wave_gpu_chip(const gw_job *job, const gw_wave_chip_plan *plan,
                           const gw_wave_grid *grid, const gw_wave_points *points, int64_t first,
                           int64_t last) {
    const bool back = grid->transposed;
    const char *name = back ? GW_WAVE_CHIP_TRANSPOSED : GW_WAVE_CHIP;
    const auto kernel = grid->reach == 2 ? back ? chip_kernel<2, true> : chip_kernel<2, false>
                        : back ? chip_kernel<4, true>
                                         : chip_kernel<4, false>;
    const int tiles = plan->cut[GW_X].tiles * plan->cut[GW_Z].tiles;
    for (int shot = 0; shot < grid->shots; shot += plan->shots) {
        const int shots = min(plan->shots, grid->shots - shot);
        GW_TRY(gw_cuda_zero(job->call.stream, grid->arrivals,
                            shots * GW_WAVE_ARRIVALS_APART * sizeof(unsigned)));
        GW_TRY(gw_launch_cooperative(
            job, name, kernel, shots * tiles, WORKERS + HELPERS, plan->vectors * sizeof(Vector),
            gw_wave_scheme_from<float>(grid), *points, *plan, launching{shot, tiles, first, last}));
    }
    return GW_OK;
}
