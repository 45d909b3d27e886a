/* The absorbing layers of chip.cu. Workers take a tile's bands a vector at a time, and leave for
 * the update what each layer adds to the Laplacian. */
#ifndef GW_WAVE_CUDA_CHIP_LAYERS_CUH
#define GW_WAVE_CUDA_CHIP_LAYERS_CUH

#include "wave/cuda/chip_block.cuh"
#include "wave/cuda/echo.cuh"

/* A band's vector. */
struct spot {
    int line;        /* within the band */
    int row, column; /* within the tile */
};

template <int AXIS>
GW_DEVICE spot spot_at(const gw_wave_edge_band &band, int i) {
    const int row = gw_small_quotient(i, band.across), column = i - row * band.across;
    const int line = AXIS == GW_Z ? row : column, skip = line < band.before ? 0 : band.skipped;
    return {line, row + (AXIS == GW_Z ? skip : 0), column + (AXIS == GW_X ? skip : 0)};
}

/* The band's line for one of the tile's, or -1. */
GW_DEVICE int line_of(const gw_wave_edge_band &band, int i) {
    return i < band.before ? i : i >= band.before + band.skipped ? i - band.skipped : -1;
}

/* Brings a band's memories and profiles in, or takes its memories out. */
template <int AXIS, bool BACK>
GW_DEVICE void move_band(const gw_wave_grid &grid, const Tile &tile, int shot, bool in) {
    const gw_wave_edge_band &band = tile.band[AXIS];
#pragma unroll 1
    for (int i = threadIdx.x; i < band.vectors; i += WORKERS) {
        const spot own = spot_at<AXIS>(band, i);
        const int side = own.line >= band.before;
        const gw_wave_at at = {tile.first[GW_Z] + own.row, 0,
                               (tile.first[GW_X] + own.column) * LANES, shot};
        if (!gw_wave_slab_holds(&grid.slab[AXIS][side], gw_wave_along<AXIS>(at)))
            continue;
        float *state = BACK ? gw_wave_echo_at<AXIS, float>(grid, side, at)
                            : gw_wave_state_at<AXIS, float>(grid, side, at);
        const int apart =
            BACK ? gw_wave_echo_width(&grid, AXIS, side) : gw_wave_slab_width(&grid, AXIS, side);
        for (int k = 0; k < GW_WAVE_MEMORIES; k++) {
            Vector *held = gw_shared<Vector>() + band.arrays + k * band.vectors + i;
            Vector *stored = (Vector *)(state + k * apart);
            *(in ? held : stored) = *(in ? stored : held);
        }
        if (!in || (AXIS == GW_Z ? own.column : own.row) != 0)
            continue;
        Vector profile[GW_WAVE_PROFILES];
        gw_wave_load_profile<shape<LANES>, AXIS>(grid, side, at, profile);
        for (int k = 0; k < GW_WAVE_PROFILES; k++)
            gw_shared<Vector>()[band.profile + k * band.lines + own.line] = profile[k];
    }
}

GW_DEVICE gw_wave_recalled<float> recall(const gw_wave_edge_band &band, int i, int line) {
    gw_wave_recalled<float> memory =
        gw_wave_memories(gw_shared<Vector>() + band.arrays + i, band.vectors);
#pragma unroll
    for (int k = 0; k < GW_WAVE_PROFILES; k++)
        memory.profile[k] = gw_shared<Vector>()[band.profile + k * band.lines + line];
    return memory;
}

/* The two bands start from opposite ends, to keep more of the workers busy. */
template <int AXIS>
GW_DEVICE int first_in_band() {
    return AXIS == GW_X ? threadIdx.x : WORKERS - 1 - threadIdx.x;
}

template <int R, int AXIS>
GW_DEVICE void absorb(const Scheme &scheme, const Tile &tile, const Vector *field) {
    typedef shape<R> T;
    const gw_wave_edge_band band = tile.band[AXIS];
#pragma unroll 1
    for (int i = first_in_band<AXIS>(); i < band.vectors; i += WORKERS) {
        const spot at = spot_at<AXIS>(band, i);
        const float *own = (const float *)(field + at.row * tile.pitch + at.column);
        const gw_patch<T> value = {{gw_vector_at(own)}};
        gw_patch<T> d1 = {}, d2;
        if (AXIS == GW_X) {
            d2 = gw_wave_along_row(scheme, {}, 0, own, value);
            gw_star_x<-1>(scheme.first[GW_X], own, value, d1);
        } else {
            gw_wave_differences<T, GW_Z>(scheme, own, tile.pitch * LANES, value.row[0], d1.row[0],
                                         d2.row[0]);
        }
        const gw_wave_recalled<float> memory = recall(band, i, at.line);
        Vector term = {};
        gw_wave_absorb<T>(memory, d1.row[0], d2.row[0], term);
        memory.state[GW_WAVE_BAND_TERM * band.vectors] = term;
    }
}

/* Outside the layer the profiles are 0, and so are u and v. */
template <int R, int AXIS>
GW_DEVICE void answer(const Tile &tile, const Vector *field) {
    const gw_wave_edge_band band = tile.band[AXIS];
#pragma unroll 1
    for (int i = first_in_band<AXIS>(); i < band.vectors; i += WORKERS) {
        const spot at = spot_at<AXIS>(band, i);
        const gw_wave_recalled<float> memory = recall(band, i, at.line);
        gw_wave_echo<shape<R>>(memory, field[at.row * tile.pitch + at.column],
                               memory.state[GW_WAVE_BAND_U * band.vectors],
                               memory.state[GW_WAVE_BAND_V * band.vectors]);
    }
}

/* d2(u) - d1(v) */
template <int R, int AXIS>
GW_DEVICE void hear(const Scheme &scheme, const Tile &tile) {
    typedef shape<R> T;
    constexpr int NEAR = AXIS == GW_X ? 1 : R;
    const gw_wave_edge_band band = tile.band[AXIS];
    const float *first = scheme.first[AXIS], *second = scheme.second[AXIS];
#pragma unroll 1
    for (int i = first_in_band<AXIS>(); i < band.vectors; i += WORKERS) {
        const int line = spot_at<AXIS>(band, i).line;
        Vector *own = gw_shared<Vector>() + band.arrays + i;
        gw_patch<T> d2 = {}, d1 = {};
#pragma unroll
        for (int r = -NEAR; r <= NEAR; r++) {
            if ((unsigned)(line + r) >= (unsigned)band.lines)
                continue;
            const Vector *near = own + r * (AXIS == GW_X ? 1 : band.across);
            const Vector u = near[GW_WAVE_BAND_U * band.vectors];
            const Vector v = near[GW_WAVE_BAND_V * band.vectors];
            if (r == 0)
                gw_wave_add<T>(second[0], u, d2.row[0]);
            if (AXIS == GW_Z) {
                gw_star_add_line(second, r, u, d2);
                gw_star_add_line<-1>(first, r, v, d1);
            } else {
                GW_FOR_LANES(T, k) {
                    gw_star_add_cell<T>(second, r * LANES + k, u.at[k], d2.row[0]);
                    gw_star_add_cell<T, -1>(first, r * LANES + k, v.at[k], d1.row[0]);
                }
            }
        }
        gw_wave_add<T>(-1.0F, d1.row[0], d2.row[0]);
        own[GW_WAVE_BAND_TERM * band.vectors] = d2.row[0];
    }
}

#endif
