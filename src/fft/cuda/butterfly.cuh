/* Short discrete Fourier transforms in registers, in natural order, with every root a constant. */
#ifndef GW_FFT_CUDA_BUTTERFLY_CUH
#define GW_FFT_CUDA_BUTTERFLY_CUH

#include "cuda/kernel.cuh"

template <typename Real>
struct alignas(2 * sizeof(Real)) gw_complex {
    Real re, im;
};

/* a * b, or with INVERSE a times the conjugate of b. */
template <bool INVERSE = false, typename Real>
GW_DEVICE gw_complex<Real> gw_times(gw_complex<Real> a, gw_complex<Real> b) {
    const Real im = INVERSE ? -b.im : b.im;
    return {a.re * b.re - a.im * im, a.re * im + a.im * b.re};
}

template <int N>
struct gw_roots {
    double cosine[N], sine[N];
};

/* Of 2 pi k / N, for k up to N / 2, by Taylor's series: cos() is not a constant expression. */
template <int N>
static __host__ __device__ constexpr gw_roots<N> gw_roots_make(void) {
    gw_roots<N> roots = {};
    for (int k = 0; 2 * k <= N; k++) {
        const bool obtuse = 4 * k > N;
        const double angle = M_PI * (obtuse ? N - 2 * k : 2 * k) / N;
        double cosine = 1, sine = 1;
        for (int n = 24; n > 0; n -= 2) {
            cosine = 1 - cosine * angle * angle / (n * (n - 1));
            sine = 1 - sine * angle * angle / (n * (n + 1));
        }
        roots.cosine[k] = obtuse ? -cosine : cosine;
        roots.sine[k] = sine * angle;
    }
    return roots;
}

/* For a small odd N: cells k and N - k share their cosines, and their sines but for the sign. */
template <bool INVERSE, int N, typename Real>
GW_DEVICE void gw_dft_odd(gw_complex<Real> (&v)[N]) {
    constexpr gw_roots<N> ROOTS = gw_roots_make<N>();
    gw_complex<Real> sum[N / 2 + 1], difference[N / 2 + 1];
    const gw_complex<Real> first = v[0];
#pragma unroll
    for (int j = 1; j <= N / 2; j++) {
        sum[j] = {v[j].re + v[N - j].re, v[j].im + v[N - j].im};
        difference[j] = {v[j].re - v[N - j].re, v[j].im - v[N - j].im};
        v[0] = {v[0].re + sum[j].re, v[0].im + sum[j].im};
    }
#pragma unroll
    for (int k = 1; k <= N / 2; k++) {
        gw_complex<Real> even = first, odd = {(Real)-0.0, (Real)-0.0};
#pragma unroll
        for (int j = 1; j <= N / 2; j++) {
            const int turn = j * k % N, near = turn > N / 2 ? N - turn : turn;
            const Real cosine = (Real)ROOTS.cosine[near];
            const Real sine =
                (Real)((turn == near) == INVERSE ? ROOTS.sine[near] : -ROOTS.sine[near]);
            even = {even.re + cosine * sum[j].re, even.im + cosine * sum[j].im};
            odd = {odd.re - sine * difference[j].im, odd.im + sine * difference[j].re};
        }
        v[k] = {even.re + odd.re, even.im + odd.im};
        v[N - k] = {even.re - odd.re, even.im - odd.im};
    }
}

/* Unscaled in both directions. */
template <bool INVERSE, int N, typename Real>
GW_DEVICE void gw_dft(gw_complex<Real> (&v)[N]) {
    if constexpr (N % 2 == 0) {
        constexpr gw_roots<N> ROOTS = gw_roots_make<N>();
        gw_complex<Real> even[N / 2], odd[N / 2];
#pragma unroll
        for (int k = 0; k < N / 2; k++) {
            even[k] = v[2 * k];
            odd[k] = v[2 * k + 1];
        }
        gw_dft<INVERSE>(even);
        gw_dft<INVERSE>(odd);
#pragma unroll
        for (int k = 0; k < N / 2; k++) {
            const gw_complex<Real> a = even[k];
            gw_complex<Real> b = odd[k];
            if (k == 0 || 4 * k == N) {
                if (k != 0)
                    b = {INVERSE ? -b.im : b.im, INVERSE ? b.re : -b.re};
                v[k] = {a.re + b.re, a.im + b.im};
                v[k + N / 2] = {a.re - b.re, a.im - b.im};
            } else {
                /* a + w b, then a - w b as 2 a less that: six multiply-adds in all. */
                const Real c = (Real)ROOTS.cosine[k];
                const Real s = (Real)(INVERSE ? ROOTS.sine[k] : -ROOTS.sine[k]);
                v[k] = {fma(c, b.re, fma(-s, b.im, a.re)), fma(c, b.im, fma(s, b.re, a.im))};
                v[k + N / 2] = {fma((Real)2, a.re, -v[k].re), fma((Real)2, a.im, -v[k].im)};
            }
        }
    } else if constexpr (N > 1) {
        gw_dft_odd<INVERSE>(v);
    }
}

template <int N, typename Item>
GW_DEVICE void gw_read_spaced(Item (&to)[N], const Item *from, int step) {
#pragma unroll
    for (int i = 0; i < N; i++)
        to[i] = from[i * step];
}

template <int N, typename Item>
GW_DEVICE void gw_write_spaced(Item *to, int step, const Item (&from)[N]) {
#pragma unroll
    for (int i = 0; i < N; i++)
        to[i * step] = from[i];
}

#endif
