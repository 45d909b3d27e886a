/* Transposing a square of vectors in registers, and interleaving. Each step of the former is one
 * shuffle instruction on x86 and NEON: first within 16-byte quarters of a vector, then of whole
 * quarters. */
#ifndef GW_CPU_SIMD_TRANSPOSE_H
#define GW_CPU_SIMD_TRANSPOSE_H

#include "cpu/simd.h"

#define GW_QUARTER (16 / GW_REAL_BYTES) /* lanes */

/* Where lane i of the low or high result comes from, the second vector's lanes following the
 * first's. */
#define GW_ZIP_LANE(i, high)                                                                       \
    ((i) / GW_QUARTER * GW_QUARTER + ((i) % GW_QUARTER + (high)*GW_QUARTER) / 2 +                  \
     (i) % 2 * GW_LANES)
#define GW_UNZIP_QUARTER(i, high) (((i) / GW_QUARTER * 2 + (high)) * GW_QUARTER + (i) % GW_QUARTER)

#define GW_LANES_2(F, i, high) F(i, high), F((i) + 1, high)
#define GW_LANES_4(F, i, high) GW_LANES_2(F, i, high), GW_LANES_2(F, (i) + 2, high)
#define GW_LANES_8(F, i, high) GW_LANES_4(F, i, high), GW_LANES_4(F, (i) + 4, high)
#if GW_LANES == 16
#define GW_EACH_LANE(F, high) GW_LANES_8(F, 0, high), GW_LANES_8(F, 8, high)
#elif GW_LANES == 8
#define GW_EACH_LANE(F, high) GW_LANES_8(F, 0, high)
#elif GW_LANES == 4
#define GW_EACH_LANE(F, high) GW_LANES_4(F, 0, high)
#else
#define GW_EACH_LANE(F, high) GW_LANES_2(F, 0, high)
#endif

#ifdef __clang__
#define GW_SHUFFLE(a, b, F, high) __builtin_shufflevector(a, b, GW_EACH_LANE(F, high))
#else
#define GW_SHUFFLE(a, b, F, high) __builtin_shuffle(a, b, (vint){GW_EACH_LANE(F, high)})
#endif

GW_INLINE void vzip_round(vreal rows[GW_QUARTER]) {
    vreal before[GW_QUARTER];
    GW_UNROLL for (int i = 0; i < GW_QUARTER; i++) before[i] = rows[i];
    GW_UNROLL for (int i = 0; i < GW_QUARTER / 2; i++) {
        rows[2 * i] = GW_SHUFFLE(before[i], before[i + GW_QUARTER / 2], GW_ZIP_LANE, 0);
        rows[2 * i + 1] = GW_SHUFFLE(before[i], before[i + GW_QUARTER / 2], GW_ZIP_LANE, 1);
    }
}

/* On every GW_QUARTER-th row. */
GW_INLINE void vunzip_round(vreal *rows) {
    enum {
        COUNT = sizeof(vreal) / 16
    };
    vreal before[COUNT + 1];
    GW_UNROLL for (int i = 0; i < COUNT; i++) before[i] = rows[i * GW_QUARTER];
    GW_UNROLL for (int i = 0; i < COUNT / 2; i++) {
        const vreal a = before[2 * i], b = before[2 * i + 1];
        rows[i * GW_QUARTER] = GW_SHUFFLE(a, b, GW_UNZIP_QUARTER, 0);
        rows[(i + COUNT / 2) * GW_QUARTER] = GW_SHUFFLE(a, b, GW_UNZIP_QUARTER, 1);
    }
}

GW_INLINE void vtranspose(vreal rows[GW_LANES]) {
    GW_UNROLL for (int i = 0; i < GW_LANES; i += GW_QUARTER) {
        vzip_round(rows + i);
        if (GW_QUARTER == 4)
            vzip_round(rows + i);
    }
    GW_UNROLL for (int i = 0; i < GW_QUARTER; i++) {
        if (GW_VECTOR_BYTES >= 32)
            vunzip_round(rows + i);
        if (GW_VECTOR_BYTES == 64)
            vunzip_round(rows + i);
    }
}

/* A square of GW_LANES cells a side. */
GW_INLINE void vtranspose_cells(const real *from, int64_t from_pitch, real *to, int64_t to_pitch) {
    vreal rows[GW_LANES];
    GW_UNROLL for (int i = 0; i < GW_LANES; i++) rows[i] = vload(from + i * from_pitch);
    vtranspose(rows);
    GW_UNROLL for (int i = 0; i < GW_LANES; i++) vstore(to + i * to_pitch, rows[i]);
}

/* ---- The colours of GW_LANES pixels, between one vector each and interleaved ---- */

#define GW_EVEN_LANE(i, odd) (2 * (i) + (odd))
#define GW_PAIR_LANE(i, high) (((i) + (high)*GW_LANES) / 2 + (i) % 2 * GW_LANES)

/* GW_LANES is prime to 3, so each lane holds each colour in just one of three interleaved vectors.
 * Two blends collect a colour, and one permutation puts its pixels in order. */
#define GW_HOLDS(i, vector, colour) (((vector)*GW_LANES + (i)) % 3 == (colour))
#define GW_BLEND_LANE(i, code) ((i) + GW_HOLDS(i, (code) / 3, (code) % 3) * GW_LANES)
#define GW_LANE_OF_PIXEL(i, colour) ((3 * (i) + (colour)) % GW_LANES)
#define GW_PIXEL_IN_LANE(i, colour)                                                                \
    (((i) + (GW_HOLDS(i, 1, colour) + 2 * GW_HOLDS(i, 2, colour)) * GW_LANES) / 3)
#define GW_BLEND(v, second, third)                                                                 \
    GW_SHUFFLE(GW_SHUFFLE((v)[0], (v)[1], GW_BLEND_LANE, second), (v)[2], GW_BLEND_LANE, third)

/* A perfect shuffle of 2 or 4 vectors, or its inverse. */
GW_INLINE void vshuffle_round(vreal *vectors, int count, bool inverse) {
    vreal before[4];
    GW_UNROLL for (int i = 0; i < count; i++) before[i] = vectors[i];
    GW_UNROLL for (int i = 0, half = count / 2; i < half; i++) {
        if (inverse) {
            vectors[i] = GW_SHUFFLE(before[2 * i], before[2 * i + 1], GW_EVEN_LANE, 0);
            vectors[i + half] = GW_SHUFFLE(before[2 * i], before[2 * i + 1], GW_EVEN_LANE, 1);
        } else {
            vectors[2 * i] = GW_SHUFFLE(before[i], before[i + half], GW_PAIR_LANE, 0);
            vectors[2 * i + 1] = GW_SHUFFLE(before[i], before[i + half], GW_PAIR_LANE, 1);
        }
    }
}

GW_INLINE void vdeinterleave(vreal *v, int colours) {
    if (colours == 3) {
        const vreal r = GW_BLEND(v, 3, 6), g = GW_BLEND(v, 4, 7), b = GW_BLEND(v, 5, 8);
        v[0] = GW_SHUFFLE(r, r, GW_LANE_OF_PIXEL, 0);
        v[1] = GW_SHUFFLE(g, g, GW_LANE_OF_PIXEL, 1);
        v[2] = GW_SHUFFLE(b, b, GW_LANE_OF_PIXEL, 2);
        return;
    }
    vshuffle_round(v, colours, true);
    if (colours == 4)
        vshuffle_round(v, colours, true);
}

GW_INLINE void vinterleave(vreal *v, int colours) {
    if (colours == 3) {
        const vreal placed[] = {GW_SHUFFLE(v[0], v[0], GW_PIXEL_IN_LANE, 0),
                                GW_SHUFFLE(v[1], v[1], GW_PIXEL_IN_LANE, 1),
                                GW_SHUFFLE(v[2], v[2], GW_PIXEL_IN_LANE, 2)};
        v[0] = GW_BLEND(placed, 1, 2);
        v[1] = GW_BLEND(placed, 4, 5);
        v[2] = GW_BLEND(placed, 7, 8);
        return;
    }
    vshuffle_round(v, colours, false);
    if (colours == 4)
        vshuffle_round(v, colours, false);
}

#endif
