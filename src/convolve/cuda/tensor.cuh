/* Products of float32 matrices on tensor cores, which multiply only 11 bits of each number (TF32).
 * A number is split into those bits and a rest, 2^11 times smaller, and three products give all but
 * that of the rests. A term is then within 3 * 2^-22 of its value. One that is not finite gives
 * NaN, and so does one that rounds up past the largest float.
 *
 * Tensor cores round their sums towards zero, so a caller adds only a few products in them. */
#ifndef GW_CONVOLVE_CUDA_TENSOR_CUH
#define GW_CONVOLVE_CUDA_TENSOR_CUH

#include "cuda/kernel.cuh"

/* A warp multiplies a left matrix of 16x8 by a right one of 8x8. Lane 4g + t holds rows g and g + 8
 * of the left at columns t and then t + 4, those two rows of the right at column g, and columns 2t
 * and 2t + 1 of the sums at rows g and then g + 8. */
enum {
    GW_TENSOR_ROWS = 16,
    GW_TENSOR_SIDE = 8,
    GW_TF32_BITS = ~0x1fff
};

/* On other GPUs, TF32 is no faster than float32. The code that the driver picks for a kernel may
 * have been built for a GPU before sm_80, and then has no such products. */
template <typename Kernel>
static bool gw_has_fast_tensors(const gw_job *job, Kernel *kernel) {
    const int own = job->gpu.capability;
    cudaFuncAttributes code;
    return (own == 80 || own == 90 || own / 10 == 10) &&
           cudaFuncGetAttributes(&code, kernel) == cudaSuccess && code.ptxVersion >= 80;
}

static inline bool gw_fits_tf32(gw_dtype dtype) {
    return dtype == GW_FLOAT16 || dtype == GW_BFLOAT16 || gw_element_size(dtype) == 1;
}

template <int COUNT>
struct gw_split {
    unsigned high[COUNT], rest[COUNT];
};

typedef gw_split<4> gw_left;
typedef gw_split<2> gw_right;

/* EXACT says that both factors fit TF32. */
template <bool EXACT, int COUNT>
GW_DEVICE gw_split<COUNT> gw_split_of(const float (&values)[COUNT]) {
    gw_split<COUNT> split;
#pragma unroll
    for (int i = 0; i < COUNT; i++) {
        const unsigned bits = __float_as_uint(values[i]), half_unit = (~GW_TF32_BITS + 1) / 2;
        split.high[i] = EXACT ? bits : (bits + half_unit) & GW_TF32_BITS;
        split.rest[i] = __float_as_uint(values[i] - __uint_as_float(split.high[i]));
    }
    return split;
}

GW_DEVICE void gw_tensor_add([[maybe_unused]] float (&sums)[4],
                             [[maybe_unused]] const unsigned (&left)[4],
                             [[maybe_unused]] const unsigned (&right)[2]) {
#if __CUDA_ARCH__ >= 800
    asm("mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 "
        "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
        : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
        : "r"(left[0]), "r"(left[1]), "r"(left[2]), "r"(left[3]), "r"(right[0]), "r"(right[1]));
#endif
}

template <bool EXACT>
GW_DEVICE void gw_tensor_product(float (&sums)[4], const gw_left &left, const gw_right &right) {
    if (!EXACT) {
        gw_tensor_add(sums, left.rest, right.high);
        gw_tensor_add(sums, left.high, right.rest);
    }
    gw_tensor_add(sums, left.high, right.high);
}

#endif
