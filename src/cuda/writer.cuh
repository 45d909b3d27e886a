/* Stores a march's results. Aligned rows go out 16 bytes at a time. For other layouts the threads
 * of a row trade cells through shared memory, so that neighbours store neighbouring cells. */
#ifndef GW_CUDA_WRITER_CUH
#define GW_CUDA_WRITER_CUH

#include "cuda/ring.cuh"

/* A stack of the kernel's own floating-point type, in any layout. */
typedef struct gw_writer_target {
    gw_stack stack;
    bool aligned;
} gw_writer_target;

static inline gw_writer_target gw_writer_target_from(const gw_stack *stack) {
    return {*stack, gw_stack_has_plain_rows(stack, stack->dtype, GW_VECTOR_BYTES)};
}

/* What a writer takes of the ring's extra bytes, at their start. */
template <typename T>
static __host__ __device__ constexpr size_t gw_writer_bytes() {
    return T::THREADS * GW_VECTOR_BYTES;
}

typedef struct gw_writer {
    char *at;        /* the thread's first store; the caller moves it from plane to plane */
    unsigned wanted; /* a bit for each cell that it stores */
    void *trade;
    bool aligned;
    bool idle; /* no thread of the warp stores anything */
} gw_writer;

/* Starts at plane z from the block's first. */
template <typename T>
GW_DEVICE gw_writer gw_writer_start(const gw_march &march, const gw_writer_target &target,
                                    const gw_place &place, int z) {
    gw_writer writer;
    writer.aligned = gw_keep(target.aligned && place.size[GW_X] % T::LANES == 0);
    const int x = place.x - (writer.aligned ? 0 : threadIdx.x % T::THREADS_X * (T::LANES - 1));
    const int step = writer.aligned ? 1 : T::THREADS_X;
    writer.at = gw_stack_layer(&target.stack, place.layer) +
                gw_stack_offset(&target.stack, place.first[GW_Z] + z, place.first[GW_Y] + place.y,
                                place.first[GW_X] + x);
    writer.wanted = 0;
    GW_FOR_PATCH(T, j, i) {
        if ((unsigned)(place.y + j) < place.size[GW_Y] &&
            (unsigned)(x + i * step) < place.size[GW_X])
            writer.wanted |= 1U << (j * T::LANES + i);
    }
    writer.wanted = gw_keep(writer.wanted);
    writer.idle = T::AXES == 3 && !__any_sync(~0U, writer.wanted);
    writer.trade = gw_ring_extra<T>(march);
    return writer;
}

/* Stores a patch `offset` bytes from the writer's plane. Whole warps call this. */
template <typename T>
GW_DEVICE void gw_writer_store(const gw_writer &writer, const gw_writer_target &target,
                               int64_t offset, const gw_patch<T> &patch) {
    typedef typename T::Real Real;
    char *row = writer.at + offset;
    const unsigned wanted = gw_fresh(writer.wanted);
    if (writer.aligned) {
#pragma unroll
        for (int j = 0; j < T::ROWS; j++, row += target.stack.stride[GW_Y])
            if (wanted >> (j * T::LANES) & 1)
                *(typename T::Vector *)row = patch.row[j];
        return;
    }
    const int across = threadIdx.x % T::THREADS_X;
    const Real *traded = (const Real *)writer.trade + (threadIdx.x - across) * T::LANES + across;
    const int64_t step = T::THREADS_X * target.stack.stride[GW_X];
#pragma unroll
    for (int j = 0; j < T::ROWS; j++, row += target.stack.stride[GW_Y]) {
        ((typename T::Vector *)writer.trade)[threadIdx.x] = patch.row[j];
        __syncwarp();
#pragma unroll
        for (int i = 0; i < T::LANES; i++) {
            const Real cell = traded[i * T::THREADS_X];
            if (wanted >> (j * T::LANES + i) & 1)
                *(Real *)(row + i * step) = cell;
        }
        __syncwarp();
    }
}

#endif
