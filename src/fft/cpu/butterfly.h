/* Discrete Fourier transforms of 2 to 16 points held in registers, one in each vector lane. They
 * work in place and in natural order. Exchanging `re` and `im` gives the inverse. */
#ifndef GW_FFT_CPU_BUTTERFLY_H
#define GW_FFT_CPU_BUTTERFLY_H

#include "cpu/simd.h"

GW_INLINE void vmultiply(vreal *re, vreal *im, vreal by_re, vreal by_im) {
    const vreal product = *re * by_re - *im * by_im;
    *im = *re * by_im + *im * by_re;
    *re = product;
}

GW_INLINE void dft2(vreal *re, vreal *im) {
    const vreal r = re[0] - re[1], i = im[0] - im[1];
    re[0] += re[1], im[0] += im[1];
    re[1] = r, im[1] = i;
}

GW_INLINE void dft3(vreal *re, vreal *im) {
    const real sine = (real)0.86602540378443864676;
    const vreal sum_r = re[1] + re[2], sum_i = im[1] + im[2];
    const vreal gap_r = re[1] - re[2], gap_i = im[1] - im[2];
    const vreal mid_r = re[0] - (real)0.5 * sum_r, mid_i = im[0] - (real)0.5 * sum_i;
    re[0] += sum_r, im[0] += sum_i;
    re[1] = mid_r + sine * gap_i, im[1] = mid_i - sine * gap_r;
    re[2] = mid_r - sine * gap_i, im[2] = mid_i + sine * gap_r;
}

/* On points `step` apart. */
GW_INLINE void dft4(vreal *re, vreal *im, int step) {
    const int b = step, c = 2 * step, d = 3 * step;
    const vreal even_r = re[0] + re[c], even_i = im[0] + im[c];
    const vreal lead_r = re[0] - re[c], lead_i = im[0] - im[c];
    const vreal odd_r = re[b] + re[d], odd_i = im[b] + im[d];
    const vreal lag_r = re[b] - re[d], lag_i = im[b] - im[d];
    re[0] = even_r + odd_r, im[0] = even_i + odd_i;
    re[b] = lead_r + lag_i, im[b] = lead_i - lag_r;
    re[c] = even_r - odd_r, im[c] = even_i - odd_i;
    re[d] = lead_r - lag_i, im[d] = lead_i + lag_r;
}

GW_INLINE void dft5(vreal *re, vreal *im) {
    const real cosine[] = {(real)0.30901699437494742410, (real)-0.80901699437494742410};
    const real sine[] = {(real)0.95105651629515357212, (real)0.58778525229247312917};
    const vreal sum_r[] = {re[1] + re[4], re[2] + re[3]}, sum_i[] = {im[1] + im[4], im[2] + im[3]};
    const vreal gap_r[] = {re[1] - re[4], re[2] - re[3]}, gap_i[] = {im[1] - im[4], im[2] - im[3]};
    GW_UNROLL for (int k = 0; k < 2; k++) {
        const real second = k ? -sine[0] : sine[1];
        const vreal mid_r = re[0] + cosine[k] * sum_r[0] + cosine[1 - k] * sum_r[1];
        const vreal mid_i = im[0] + cosine[k] * sum_i[0] + cosine[1 - k] * sum_i[1];
        const vreal side_r = sine[k] * gap_r[0] + second * gap_r[1];
        const vreal side_i = sine[k] * gap_i[0] + second * gap_i[1];
        re[1 + k] = mid_r + side_i, im[1 + k] = mid_i - side_r;
        re[4 - k] = mid_r - side_i, im[4 - k] = mid_i + side_r;
    }
    re[0] += sum_r[0] + sum_r[1], im[0] += sum_i[0] + sum_i[1];
}

/* Multiplies by exp(-2 pi i turn / 16), for a turn below 12. */
GW_INLINE void rotate_sixteenths(vreal *re, vreal *im, int turn) {
    const real cosine[] = {1, (real)0.92387953251128675613, (real)0.70710678118654752440,
                           (real)0.38268343236508977173};
    vreal r = *re, i = *im;
    if (turn % 4 == 2) {
        r = cosine[2] * (*re + *im);
        i = cosine[2] * (*im - *re);
    } else if (turn % 4 != 0) {
        vmultiply(&r, &i, vsplat(cosine[turn % 4]), vsplat(-cosine[4 - turn % 4]));
    }
    *re = turn < 4 ? r : turn < 8 ? i : -r;
    *im = turn < 4 ? i : turn < 8 ? -r : -i;
}

/* 8 or 16 points as 4 times `rest`. */
GW_INLINE void dft_by_four(vreal *re, vreal *im, int rest) {
    vreal r[16], i[16];
    GW_UNROLL for (int j = 0; j < rest; j++) {
        dft4(re + j, im + j, rest);
        GW_UNROLL for (int k = 0; k < 4; k++) {
            const int at = k * rest + j;
            r[at] = re[at], i[at] = im[at];
            rotate_sixteenths(&r[at], &i[at], j * k * 4 / rest);
        }
    }
    GW_UNROLL for (int k = 0; k < 4; k++) {
        if (rest == 2)
            dft2(r + k * rest, i + k * rest);
        else
            dft4(r + k * rest, i + k * rest, 1);
        GW_UNROLL for (int j = 0; j < rest; j++) {
            re[k + 4 * j] = r[k * rest + j];
            im[k + 4 * j] = i[k * rest + j];
        }
    }
}

GW_INLINE void dft(int points, vreal *re, vreal *im) {
    switch (points) {
    case 2: dft2(re, im); break;
    case 3: dft3(re, im); break;
    case 4: dft4(re, im, 1); break;
    case 5: dft5(re, im); break;
    default: dft_by_four(re, im, points / 4);
    }
}

#endif
