/* Direct float32 correlation with cubes of 3 or 5 taps a side, by a march. A thread reads its
 * window of each plane once, and adds it to the sums of every output plane that it lies under,
 * which wait in registers. The taps are kernel arguments, or a bank's lie in shared memory. Memory
 * bounds the smaller cube, and arithmetic the larger. */
#include "convolve/cuda/direct.h"
#include "cuda/headroom.h"
#include "cuda/writer.cuh"

template <int RADIUS>
struct cube_shape : gw_march_shape<float, 3, RADIUS, 16, RADIUS == 1 ? 16 : 8, 2, 0, 1, true> {
    static constexpr bool CORNERS = true;
    static constexpr int SIDE = 2 * RADIUS + 1, RESIDENT = RADIUS == 1 ? 3 : 4;
};

template <int SIDE>
struct cube_filter {
    gw_ring_source source;
    gw_writer_target target;
    gw_headroom<float> headroom;
    float taps[SIDE][SIDE][SIDE];
    const float *packed; /* a bank's taps in their place, with rows padded to whole quads */
};

template <int SIDE>
struct alignas(GW_VECTOR_BYTES) packed_taps {
    float at[SIDE][SIDE][(SIDE + GW_QUAD - 1) / GW_QUAD * GW_QUAD];
};

/* sums[z] is of the output plane that has this one under its taps[z]. */
template <typename T, typename Taps>
GW_DEVICE void add_plane(const Taps &taps, const float *plane, gw_patch<T> (&sums)[T::SIDE]) {
#pragma unroll
    for (int line = 0; line < T::ROWS + T::SIDE - 1; line++) {
        const float *own = plane + (line - T::RADIUS) * T::PITCH;
        const auto before = *(const gw_vector<float, T::RADIUS> *)(own - T::RADIUS);
        const auto middle = *(const typename T::Vector *)own;
        const auto after = *(const gw_vector<float, T::RADIUS> *)(own + T::LANES);
        float window[T::LANES + T::SIDE - 1];
#pragma unroll
        for (int i = 0; i < T::LANES; i++) {
            window[T::RADIUS + i] = middle.at[i];
            if (i < T::RADIUS) {
                window[i] = before.at[i];
                window[T::RADIUS + T::LANES + i] = after.at[i];
            }
        }
#pragma unroll
        for (int z = T::SIDE - 1; z >= 0; z--)
#pragma unroll
            for (int x = 0; x < T::SIDE; x++)
                GW_FOR_PATCH(T, j, i) {
                    if (const int y = line - j; y >= 0 && y < T::SIDE)
                        sums[z].row[j].at[i] += taps[z][y][x] * window[i + x];
                }
    }
}

template <typename T, bool BANKED>
static __global__ void GW_BOUNDS(T::THREADS, T::RESIDENT)
    cube_kernel(GW_PARAMETER gw_march march, GW_PARAMETER cube_filter<T::SIDE> filter) {
    const gw_place place = gw_march_place<T>(march);
    gw_writer writer = gw_writer_start<T>(march, filter.target, place, 1 - T::SIDE);
    gw_ring<T> ring = gw_ring_start<T>(march, filter.source, place);
    gw_patch<T> sums[T::SIDE] = {};
    auto &bank = *(packed_taps<T::SIDE> *)((char *)gw_ring_extra<T>(march) + gw_writer_bytes<T>());
    for (int i = threadIdx.x; BANKED && i < (int)(sizeof bank / sizeof(float)); i += T::THREADS)
        ((float *)&bank)[i] = filter.packed[i];
#pragma unroll 1
    for (int z = 1 - T::SIDE; z < place.size[GW_Z];
         z++, writer.at += filter.target.stack.stride[GW_Z]) {
        const float *plane = gw_ring_next(ring, march, filter.source);
        if (writer.idle)
            continue;
#pragma unroll
        for (int i = T::SIDE - 1; i > 0; i--)
            sums[i] = sums[i - 1];
        sums[0] = {};
        if (BANKED)
            add_plane(bank.at, plane, sums);
        else
            add_plane(filter.taps, plane, sums);
        gw_patch<T> result;
        GW_FOR_PATCH(T, j, i) {
            result.row[j].at[i] = filter.headroom.restore(sums[T::SIDE - 1].row[j].at[i]);
        }
        if (z >= 0)
            gw_writer_store(writer, filter.target, 0, result);
    }
}

template <typename T>
static gw_status launch(const gw_job *job, const gw_cube_taps *taps, const gw_operands *operands) {
    const gw_stack *input = &operands->arrays.input;
    cube_filter<T::SIDE> filter = {gw_ring_source_from<float>(input, &operands->padding.border),
                                   gw_writer_target_from(&operands->arrays.output),
                                   gw_headroom<float>::from(taps->exponent, taps->magnitude),
                                   {},
                                   taps->packed};
    memcpy(filter.taps, taps->at, sizeof filter.taps);
    gw_march march = {};
    memcpy(march.end, input->size, sizeof march.end);
    march.layers = input->layers;
    march.colours = gw_stack_colours(input);
    march.ahead = T::RADIUS == 1 ? 2 : 1;
    return gw_march_launch<T>(
        job, GW_CUBE_KERNEL, taps->packed ? cube_kernel<T, true> : cube_kernel<T, false>,
        T::RESIDENT, gw_writer_bytes<T>() + sizeof(packed_taps<T::SIDE>), march, filter);
}

gw_status gw_cube_launch(const gw_job *job, const gw_cube_taps *taps, const gw_operands *operands) {
    return taps->side == 3 ? launch<cube_shape<1>>(job, taps, operands)
                           : launch<cube_shape<2>>(job, taps, operands);
}
