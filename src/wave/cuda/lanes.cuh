/* Arithmetic on vectors of cells, lane by lane, so that a formula is written once for any number of
 * lanes. A scalar stands for itself in each. */
#ifndef GW_WAVE_CUDA_LANES_CUH
#define GW_WAVE_CUDA_LANES_CUH

#include "wave/cuda/cells.cuh"

/* A function's body. */
#define GW_RETURN_LANES(lane)                                                                      \
    gw_vector<Real, N> result;                                                                     \
    _Pragma("unroll") for (int i = 0; i < N; i++) result.at[i] = lane;                             \
    return result

#define GW_LANEWISE_OPERATOR(op)                                                                   \
    template <typename Real, int N>                                                                \
    GW_DEVICE gw_vector<Real, N> operator op(gw_vector<Real, N> a, gw_vector<Real, N> b) {         \
        GW_RETURN_LANES(a.at[i] op b.at[i]);                                                       \
    }                                                                                              \
    template <typename Real, int N>                                                                \
    GW_DEVICE gw_vector<Real, N> operator op(Real a, gw_vector<Real, N> b) {                       \
        GW_RETURN_LANES(a op b.at[i]);                                                             \
    }                                                                                              \
    template <typename Real, int N>                                                                \
    GW_DEVICE void operator op##=(gw_vector<Real, N> &a, gw_vector<Real, N> b) {                   \
        a = a op b;                                                                                \
    }

GW_LANEWISE_OPERATOR(+)
GW_LANEWISE_OPERATOR(-)
GW_LANEWISE_OPERATOR(*)
GW_LANEWISE_OPERATOR(/)

/* To within one unit in the last place, for a normal number whose reciprocal is normal too. A
 * division would take eight times the instructions. */
GW_DEVICE float gw_reciprocal(float x) {
#if __CUDA_ARCH__ >= 800
    asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
#else
    return __fdividef(1, x);
#endif
}

GW_DEVICE double gw_reciprocal(double x) {
    return 1 / x;
}

template <typename Real, int N>
GW_DEVICE gw_vector<Real, N> gw_reciprocal(gw_vector<Real, N> a) {
    GW_RETURN_LANES(gw_reciprocal(a.at[i]));
}

template <typename Real, int N>
GW_DEVICE gw_vector<Real, N> gw_product(gw_vector<Real, N> a, gw_vector<Real, N> b) {
    GW_RETURN_LANES(gw_product(a.at[i], b.at[i]));
}

template <int N, typename Real>
GW_DEVICE gw_vector<Real, N> gw_in_all_lanes(Real a) {
    GW_RETURN_LANES(a);
}

/* The N cells from `first`, which is aligned to them. */
template <int N, typename Real>
GW_DEVICE gw_vector<Real, N> &gw_lanes_at(const Real *first) {
    return *(gw_vector<Real, N> *)first;
}

#endif
