/* Cells of any type and byte order, to and from a kernel's own type, `Real`. The results are those
 * of rules/element.h.
 *
 * Kernels branch on the size of a cell alone, once for a whole run of cells. Sign, byte order and
 * kind are then operands of a few full-rate instructions, so every type of one size shares its code
 * and its speed. */
#ifndef GW_CUDA_CELLS_CUH
#define GW_CUDA_CELLS_CUH

#include "cuda/async.cuh"
#include "rules/truncate.h"

#include <cuda_fp16.h>

/* Neighbouring cells along x that move as one. */
template <typename Cell, int COUNT = GW_VECTOR_BYTES / sizeof(Cell)>
struct alignas(COUNT * sizeof(Cell)) gw_vector {
    Cell at[COUNT];
};

template <typename Real>
constexpr int GW_LANES = GW_VECTOR_BYTES / sizeof(Real);

template <typename Real>
constexpr gw_dtype GW_DTYPE_OF = sizeof(Real) == sizeof(float) ? GW_FLOAT32 : GW_FLOAT64;

/* Whether the cells are of the kernel's own type. */
template <typename Real>
GW_INLINE bool gw_is_native(const gw_stack &stack) {
    return stack.dtype == GW_DTYPE_OF<Real> && !stack.swapped;
}

template <typename Real, int COUNT>
GW_DEVICE bool gw_all_finite(const Real (&values)[COUNT]) {
    Real probe = 0;
#pragma unroll
    for (int i = 0; i < COUNT; i++)
        probe += 0 * values[i];
    return probe == 0;
}

/* The table of traits, packed into constants: a switch would cost each thread a jump. */
GW_INLINE int gw_cell_bytes(gw_dtype dtype) {
#define GW_PACK(type, name, kind, bytes, ...) | (uint64_t)(bytes) << 4 * (type)
    return (int)((0 GW_TYPE_TABLE(GW_PACK)) >> 4 * dtype) & 15;
#undef GW_PACK
}

GW_INLINE bool gw_cell_is(gw_type_kind wanted, gw_dtype dtype) {
#define GW_PACK(type, name, kind, ...) | (unsigned)((kind) == wanted) << (type)
    return (0 GW_TYPE_TABLE(GW_PACK)) >> dtype & 1;
#undef GW_PACK
}

/* Whether gw_decoder serves the type: a float32 kernel's does not serve those that need float64. */
template <typename Real>
GW_INLINE bool gw_is_decodable(gw_dtype dtype) {
#define GW_PACK(type, name, kind, bytes, fraction, real)                                           \
    | (unsigned)((real) == GW_FLOAT32) << (type)
    return sizeof(Real) == sizeof(double) || ((0 GW_TYPE_TABLE(GW_PACK)) >> dtype & 1);
#undef GW_PACK
}

/* ---- Single cells, out of line: for rare cases, which would swell every unrolled step ---- */

template <typename Real>
GW_RARELY Real gw_load_any(gw_dtype dtype, bool swapped, const char *at) {
    return (Real)gw_load_double(at, dtype, swapped);
}

template <typename Real>
GW_RARELY void gw_store_any(gw_dtype dtype, bool swapped, float nudge, char *at, Real value) {
    gw_element element;
    if constexpr (sizeof(Real) == sizeof(float))
        element = nudge > 0 ? gw_element_truncate_float(value, dtype, nudge)
                            : gw_element_from_float(value, dtype);
    else
        element = nudge > 0 ? gw_element_truncate_double(value, dtype, nudge)
                            : gw_element_from_double(value, dtype);
    gw_element_write(at, dtype, swapped, element);
}

template <typename Real>
GW_DEVICE Real gw_load(const gw_stack &stack, const char *at) {
    return gw_is_native<Real>(stack) ? *(const Real *)at
                                     : gw_load_any<Real>(stack.dtype, stack.swapped, at);
}

template <typename Real>
GW_DEVICE void gw_store(const gw_stack &stack, char *at, Real value) {
    if (gw_is_native<Real>(stack))
        *(Real *)at = value;
    else
        gw_store_any(stack.dtype, stack.swapped, stack.nudge, at, value);
}

/* ---- Decoding ---- */

/* Turns the bits of a cell, an unsigned `Raw` of its size, into its value. An integer is placed in
 * the fraction of 2^23 or 2^52, which is then subtracted: a conversion instruction runs at an
 * eighth of that rate. A bfloat16 takes the same steps: it is placed in the upper half, less 0. */
template <typename Raw_, typename Real>
struct gw_decoder {
    typedef Raw_ Raw;
    unsigned order; /* a selector for __byte_perm() */
    unsigned sign;  /* the bit to flip, which makes a signed integer an unsigned one */
    unsigned most;  /* 1 for bool */
    bool floating;  /* but not bfloat16 */

    __host__ __device__ __forceinline__ explicit gw_decoder(const gw_stack &stack)
        : order(sizeof(Raw) > 2 ? (stack.swapped ? 0x0123 : 0x3210)
                : sizeof(Raw) == 2 && stack.dtype == GW_BFLOAT16
                    ? (stack.swapped ? 0x0144 : 0x1044)
                    : (stack.swapped && sizeof(Raw) == 2 ? 0x7401 : 0x7410)),
          sign((unsigned)gw_cell_is(GW_KIND_SIGNED, stack.dtype) << (8 * sizeof(Raw) - 1) % 32),
          most(stack.dtype == GW_BOOL ? 1 : UINT8_MAX),
          floating(sizeof(Raw) == 2 ? stack.dtype == GW_FLOAT16
                                    : gw_cell_is(GW_KIND_FLOAT, stack.dtype)) {
    }

    __device__ __forceinline__ bool is_bfloat() const {
        return sizeof(Raw) == 2 && order < 0x7000;
    }

    /* Two 16-bit cells share the work of a word. */
    template <int COUNT>
    __device__ __forceinline__ gw_vector<Real, COUNT>
    operator()(const gw_vector<Raw, COUNT> &raw) const {
        gw_vector<Real, COUNT> values;
        if constexpr (sizeof(Raw) == 2 && COUNT % 2 == 0) {
            unsigned words[COUNT / 2];
            memcpy(words, &raw, sizeof words);
#pragma unroll
            for (unsigned &word : words)
                word = __byte_perm(word, 0, order == 0x7401 || order == 0x0144 ? 0x2301 : 0x3210) ^
                       sign * 0x10001;
            if (floating) {
#pragma unroll
                for (int i = 0; i < COUNT; i++)
                    values.at[i] = __half2float(
                        __ushort_as_half((unsigned short)(words[i / 2] >> i % 2 * 16)));
            } else if (is_bfloat()) {
#pragma unroll
                for (int i = 0; i < COUNT; i++)
                    values.at[i] =
                        __uint_as_float(i % 2 ? words[i / 2] & 0xffff0000 : words[i / 2] << 16);
            } else {
#pragma unroll
                for (int i = 0; i < COUNT; i++)
                    values.at[i] = __uint_as_float(__byte_perm(words[i / 2], 0x4b000000,
                                                               i % 2 ? 0x7432 : 0x7410)) -
                                   __uint_as_float(0x4b000000 | sign);
            }
        } else {
#pragma unroll
            for (int i = 0; i < COUNT; i++)
                values.at[i] = (*this)(raw.at[i]);
        }
        return values;
    }

    __device__ __forceinline__ Real operator()(Raw raw) const {
        if constexpr (sizeof(Raw) <= 2) {
            const unsigned bits =
                __byte_perm(sizeof(Raw) == 1 ? min((unsigned)raw, most) : raw, 0x4b000000, order);
            const float whole =
                __uint_as_float(bits ^ sign) - __uint_as_float(is_bfloat() ? 0 : 0x4b000000 | sign);
            return sizeof(Raw) == 2 && floating
                       ? __half2float(__ushort_as_half((unsigned short)bits))
                       : whole;
        } else if constexpr (sizeof(Raw) == 4) {
            const unsigned bits = __byte_perm(raw, 0, order);
            if (sizeof(Real) == sizeof(float) || floating)
                return __uint_as_float(bits);
            return (Real)(__hiloint2double(0x43300000, (int)(bits ^ sign)) -
                          __hiloint2double(0x43300000, (int)sign));
        } else {
            const unsigned low = (unsigned)raw, high = (unsigned)(raw >> 32);
            const bool swapped = order != 0x3210;
            const uint64_t bits = (uint64_t)__byte_perm(high, low, swapped ? 0x4567 : 0x3210)
                                      << 32 |
                                  __byte_perm(low, high, swapped ? 0x4567 : 0x3210);
            return floating ? __longlong_as_double((long long)bits)
                   : sign   ? (double)(int64_t)bits
                            : (double)bits;
        }
    }
};

template <typename Real>
struct gw_native_decoder {
    typedef Real Raw;

    __device__ __forceinline__ Real operator()(Real raw) const {
        return raw;
    }
};

/* Calls use(decoder) with the one for the stack's size of cell, which is decodable. */
template <typename Real, typename Use>
GW_DEVICE void gw_with_decoder(const gw_stack &stack, Use use) {
    const int bytes = gw_cell_bytes(stack.dtype);
    if (bytes == 1)
        use(gw_decoder<uint8_t, Real>(stack));
    else if (bytes == 2)
        use(gw_decoder<uint16_t, Real>(stack));
    else if (bytes == 4 || sizeof(Real) == 4)
        use(gw_decoder<uint32_t, Real>(stack));
    else if constexpr (sizeof(Real) == 8)
        use(gw_decoder<uint64_t, Real>(stack));
}

/* For kernels that decode a cell again for each tap that reads it: the cases of gw_decoder that
 * take one or two instructions. The cells are in native byte order, and a bool is 0 or 1. */
template <typename Raw_>
struct gw_integer_decoder {
    typedef Raw_ Raw;
    unsigned zero; /* from gw_integer_zero() */

    __device__ __forceinline__ auto operator()(Raw raw) const {
        if constexpr (sizeof(Raw) <= 2)
            return __uint_as_float(raw ^ zero) - __uint_as_float(zero);
        else
            return __hiloint2double(0x43300000, (int)(raw ^ zero)) -
                   __hiloint2double(0x43300000, (int)zero);
    }
};

GW_INLINE unsigned gw_integer_zero(gw_dtype dtype) {
    const int bytes = gw_cell_bytes(dtype);
    const unsigned sign = (unsigned)gw_cell_is(GW_KIND_SIGNED, dtype) << (8 * bytes - 1) % 32;
    return bytes <= 2 ? 0x4b000000 | sign : sign;
}

struct gw_half_decoder {
    typedef uint16_t Raw;
    gw_dtype dtype; /* float16 or bfloat16 */

    __device__ __forceinline__ float operator()(Raw raw) const {
        return dtype == GW_BFLOAT16 ? gw_bfloat_to_float(raw) : __half2float(__ushort_as_half(raw));
    }
};

/* As gw_with_decoder(), with a shorter decoder where there is one. */
template <typename Real, typename Use>
GW_DEVICE void gw_with_tap_decoder(const gw_stack &stack, Use use) {
    if (gw_is_native<Real>(stack))
        return use(gw_native_decoder<Real>());
    const gw_dtype dtype = stack.swapped ? GW_DTYPE_DEFAULT : stack.dtype;
    if constexpr (sizeof(Real) == sizeof(float)) {
        if (dtype == GW_UINT8 || dtype == GW_INT8)
            return use(gw_integer_decoder<uint8_t>{gw_integer_zero(dtype)});
        if (dtype == GW_UINT16 || dtype == GW_INT16)
            return use(gw_integer_decoder<uint16_t>{gw_integer_zero(dtype)});
        if (dtype == GW_FLOAT16 || dtype == GW_BFLOAT16)
            return use(gw_half_decoder{dtype});
    } else if (dtype == GW_UINT32 || dtype == GW_INT32) {
        return use(gw_integer_decoder<uint32_t>{gw_integer_zero(dtype)});
    }
    gw_with_decoder<Real>(stack, use);
}

/* ---- Encoding ---- */

/* Stores a float in 1 or 2 bytes. The conversion rounds half to even and turns NaN into 0. */
template <typename Raw>
struct gw_encoder {
    int least, most;
    unsigned order;
    gw_dtype dtype;

    __device__ __forceinline__ explicit gw_encoder(const gw_stack &stack)
        : least(gw_cell_is(GW_KIND_SIGNED, stack.dtype) ? -(1 << (8 * sizeof(Raw) - 1)) : 0),
          most(stack.dtype == GW_BOOL ? 1 : least + (Raw)~0),
          order(stack.swapped && sizeof(Raw) == 2 ? 0x01 : 0x10), dtype(stack.dtype) {
    }

    __device__ __forceinline__ void operator()(char *at, float value) const {
        const unsigned bits = sizeof(Raw) == 2 && dtype == GW_FLOAT16
                                  ? __half_as_ushort(__float2half_rn(value))
                              : sizeof(Raw) == 2 && dtype == GW_BFLOAT16
                                  ? gw_bfloat_from_float(value)
                                  : min(max(__float2int_rn(value), least), most);
        __stwb((Raw *)at, (Raw)(sizeof(Raw) == 2 ? __byte_perm(bits, 0, order) : bits));
    }
};

/* The same by rules/truncate.h, for sums that int32 holds. */
template <typename Raw>
struct gw_truncating_encoder {
    float nudge;
    unsigned most, order;

    __device__ __forceinline__ explicit gw_truncating_encoder(const gw_stack &stack)
        : nudge(stack.nudge), most(stack.dtype == GW_BOOL ? 1 : UINT8_MAX),
          order(stack.swapped ? 0x01 : 0x10) {
    }

    __device__ __forceinline__ void operator()(char *at, float value) const {
        const unsigned bits = (unsigned)__float2int_rz(value + copysignf(nudge, value));
        __stwb((Raw *)at,
               (Raw)(sizeof(Raw) == 2 ? __byte_perm(bits, 0, order) : min(bits & UINT8_MAX, most)));
    }
};

/* Calls use(store), where store(at, value) writes a cell of the stack. */
template <typename Real, typename Use>
GW_DEVICE void gw_with_encoder(const gw_stack &stack, Use use) {
    if (gw_is_native<Real>(stack))
        return use([](char *at, Real value) { __stwb((Real *)at, value); });
    if constexpr (sizeof(Real) == sizeof(float)) {
        if (gw_cell_bytes(stack.dtype) == 1)
            return stack.nudge > 0 ? use(gw_truncating_encoder<uint8_t>(stack))
                                   : use(gw_encoder<uint8_t>(stack));
        if (gw_cell_bytes(stack.dtype) == 2)
            return stack.nudge > 0 ? use(gw_truncating_encoder<uint16_t>(stack))
                                   : use(gw_encoder<uint16_t>(stack));
    }
    use([&](char *at, Real value) {
        gw_store_any(stack.dtype, stack.swapped, stack.nudge, at, value);
    });
}

/* ---- Runs: evenly spaced cells, or vectors of LANES cells, all inside the array ---- */

/* Calls visit(value) for each of `count` cells in turn. This is the hook for work that is fused
 * with a load. A batch of loads is in flight before the first is used. */
template <typename Real, typename Visit>
GW_DEVICE void gw_run_visit(const gw_stack &stack, const char *from, int64_t stride, int count,
                            Visit visit) {
#pragma unroll 1
    for (; count > 0 && !gw_is_decodable<Real>(stack.dtype); count--, from += stride)
        visit(gw_load_any<Real>(stack.dtype, stack.swapped, from));
    gw_with_decoder<Real>(stack, [&](auto decode) {
        typedef typename decltype(decode)::Raw Raw;
        constexpr int BATCH = sizeof(Raw) < 8 ? 10 : 5;
#pragma unroll 1
        for (; count > 0; count -= BATCH) {
            Raw batch[BATCH] = {};
#pragma unroll
            for (int i = 0; i < BATCH; i++, from += stride)
                if (i < count)
                    batch[i] = __ldg((const Raw *)from);
#pragma unroll
            for (int i = 0; i < BATCH; i++)
                if (i < count)
                    visit(decode(batch[i]));
        }
    });
}

/* Whether the stack's vectors can be copied in the background, which takes 4 bytes or more. */
template <typename Real>
GW_INLINE bool gw_has_vectors(const gw_stack &stack) {
    return gw_is_decodable<Real>(stack.dtype) && gw_cell_bytes(stack.dtype) * GW_LANES<Real> >= 4;
}

/* Copies items to to[0], to[step] and so on in shared memory, in the background. */
template <typename Item, typename Real>
GW_DEVICE void gw_run_copy(const char *from, int64_t stride, int count, Real *to, int step) {
#pragma unroll 4
    for (int i = 0; i < count; i++, from += stride, to += step)
        if constexpr (sizeof(Item) >= 4)
            gw_async_copy((Item *)to, from);
}

/* The same for any type. The cells are there after gw_async_wait_all(). Vectors of another type
 * land at the start of their places and are decoded there, so all are in flight at once. */
template <int LANES = 1, typename Real>
GW_DEVICE void gw_run_load(const gw_stack &stack, const char *from, int64_t stride, int count,
                           Real *to, int step) {
    if ((GW_HAS_ASYNC_COPY || LANES > 1) && gw_is_native<Real>(stack))
        gw_run_copy<gw_vector<Real, LANES>>(from, stride, count, to, step);
    else if constexpr (LANES == 1)
        gw_run_visit<Real>(stack, from, stride, count, [&](Real value) {
            *to = value;
            to += step;
        });
    else
        gw_with_decoder<Real>(stack, [&](auto decode) {
            typedef gw_vector<typename decltype(decode)::Raw, LANES> Item;
            gw_run_copy<Item>(from, stride, count, to, step);
            gw_async_wait_all();
#pragma unroll 2
            for (int i = 0; i < count; i++, to += step)
                *(gw_vector<Real, LANES> *)to = decode(Item(*(const Item *)to));
        });
}

/* A run of one item. */
template <int LANES = 1, typename Real>
GW_DEVICE void gw_item_load(const gw_stack &stack, const char *from, Real *to) {
    typedef gw_vector<Real, LANES> Values;
    if (gw_is_native<Real>(stack))
        gw_async_copy((Values *)to, from);
    else if (LANES == 1 && !gw_is_decodable<Real>(stack.dtype))
        *to = gw_load_any<Real>(stack.dtype, stack.swapped, from);
    else
        gw_with_decoder<Real>(stack, [&](auto decode) {
            *(Values *)to = decode(*(const gw_vector<typename decltype(decode)::Raw, LANES> *)from);
        });
}

template <typename Real>
GW_DEVICE void gw_run_fill(Real value, int count, Real *to, int step) {
#pragma unroll 1
    for (int i = 0; i < count; i++)
        to[i * step] = value;
}

template <typename Real>
GW_DEVICE void gw_run_store(const gw_stack &stack, char *to, int64_t stride, int count,
                            const Real *from, int step) {
    gw_with_encoder<Real>(stack, [&](auto store) {
#pragma unroll 4
        for (int i = 0; i < count; i++, to += stride, from += step)
            store(to, *from);
    });
}

#endif
