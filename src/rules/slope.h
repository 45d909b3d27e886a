/* The derivatives of the weights of rules/interpolate.h in a position's fraction. */
#ifndef GW_RULES_SLOPE_H
#define GW_RULES_SLOPE_H

#include "rules/interpolate.h"

/* Functions whose names end in `suffix`. With a constant `kind` they have no branches, so loops
 * over them vectorise. */
#define GW_DEFINE_SLOPES(type, suffix)                                                             \
    /* A B-spline's slope is the difference of the next lower one, half a cell to either side (de  \
     * Boor, "A practical guide to splines", chapter X). */                                        \
    GW_INLINE void gw_spline_slopes##suffix(int order, type t, type slopes[]) {                    \
        const bool late = t >= 0.5F;                                                               \
        const int taps = (order | 1) + 1, start = 2 + (order % 2 == 0);                            \
        type lower[GW_WIDEST_FILTER + 4] = {0};                                                    \
        gw_spline_weights##suffix(order - 1, late ? t - 0.5F : t + 0.5F, lower + start);           \
        GW_EACH_TAP for (int j = 0; j < taps; j++) slopes[j] =                                     \
            late ? lower[j + 1] - lower[j + 2] : lower[j + 2] - lower[j + 3];                      \
    }                                                                                              \
                                                                                                   \
    /* Of gw_lanczos_window(), term by term. */                                                    \
    GW_INLINE type gw_lanczos_window_slope##suffix(type t) {                                       \
        const type rate = (type)(M_PI * M_PI / 9), square = t * t * rate;                          \
        type sum = 1;                                                                              \
        GW_EACH_TAP for (int k = sizeof(type) == 4 ? 5 : 9; k > 0; k--) sum =                      \
            1 - sum * square * ((type)1 / (2 * k * (2 * k + 3)));                                  \
        return sum * t * (-rate / 3);                                                              \
    }                                                                                              \
                                                                                                   \
    /* The product rule on the terms of gw_lanczos_weights(), then the quotient rule on their      \
     * scaling to sum 1. Taps j and 5 - j are mirror images. */                                    \
    GW_INLINE void gw_lanczos_slopes##suffix(type t, const type weights[], type slopes[]) {        \
        const type at[] = {t, 1 - t}, both = t * (1 - t);                                          \
        type window[2], bend[2], sine[2], cosine[2], sum = 0, growth = 0;                          \
        GW_EACH_TAP for (int side = 0; side < 2; side++) {                                         \
            window[side] = gw_lanczos_window##suffix(at[side]);                                    \
            bend[side] = gw_lanczos_window_slope##suffix(at[side]);                                \
            sine[side] = at[side] * window[side];                                                  \
            cosine[side] = window[side] + at[side] * bend[side];                                   \
        }                                                                                          \
        GW_EACH_TAP for (int side = 0; side < 2; side++) {                                         \
            const int other = 1 - side;                                                            \
            const type far = 1 / (2 + at[side]), near = 1 / (1 + at[side]);                        \
            const type tilt = at[other] - at[side], sines = sine[0] + sine[1];                     \
            const type own[] = {                                                                   \
                (sine[other] * (tilt - 2 * both * far) - both * cosine[other]) * far * far,        \
                (sines * (2 * both * near - tilt) - both * (cosine[side] - cosine[other])) *       \
                    near * near,                                                                   \
                at[other] * bend[side] - window[side]};                                            \
            sum += both * (sine[other] * far * far - sines * near * near);                         \
            sum += at[other] * window[side];                                                       \
            GW_EACH_TAP for (int j = 0; j < 3; j++) {                                              \
                slopes[side ? 5 - j : j] = side ? -own[j] : own[j];                                \
                growth += side ? -own[j] : own[j];                                                 \
            }                                                                                      \
        }                                                                                          \
        const type scale = 1 / sum;                                                                \
        GW_EACH_TAP for (int j = 0; j < 6; j++) slopes[j] =                                        \
            (slopes[j] - weights[j] * growth) * scale;                                             \
    }                                                                                              \
                                                                                                   \
    /* Any filter but the nearest, of `taps` taps. The arrays have room for GW_WIDEST_FILTER. */   \
    GW_INLINE void gw_weights_and_slopes##suffix(gw_filter kind, int taps, type t, type weights[], \
                                                 type slopes[]) {                                  \
        if (taps == 2 || (taps == 4 && kind == GW_FILTER_CUBIC))                                   \
            GW_TAP_WEIGHTS(type, taps, t, weights);                                                \
        else                                                                                       \
            gw_filter_weights##suffix(kind, taps, t, weights);                                     \
        if (taps == 2) {                                                                           \
            slopes[0] = -1;                                                                        \
            slopes[1] = 1;                                                                         \
        } else if (taps == 4 && kind == GW_FILTER_CUBIC) {                                         \
            slopes[0] = (1 - t) * (1.5F * t - 0.5F);                                               \
            slopes[1] = t * (4.5F * t - 5);                                                        \
            slopes[2] = (1 - t) * (4.5F * t + 0.5F);                                               \
            slopes[3] = t * (1.5F * t - 1);                                                        \
        } else if (taps == 4 && kind == GW_FILTER_SPLINE2) {                                       \
            gw_spline_slopes##suffix(2, t, slopes);                                                \
        } else if (taps == 4) {                                                                    \
            gw_spline_slopes##suffix(3, t, slopes);                                                \
        } else if (kind == GW_FILTER_SPLINE4) {                                                    \
            gw_spline_slopes##suffix(4, t, slopes);                                                \
        } else if (kind == GW_FILTER_SPLINE5) {                                                    \
            gw_spline_slopes##suffix(5, t, slopes);                                                \
        } else {                                                                                   \
            gw_lanczos_slopes##suffix(t, weights, slopes);                                         \
        }                                                                                          \
    }

GW_DEFINE_SLOPES(float, _f32)
GW_DEFINE_SLOPES(double, _f64)

#endif
