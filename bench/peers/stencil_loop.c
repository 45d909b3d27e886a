/* The radius-4 stencil as a careful programmer would write it: blocked in y so that the nine planes
 * of a block stay in cache, vectorised by the compiler, and shared out by OpenMP. The shell of
 * `out` is left as it is. */
#include <stdint.h>

enum {
    RADIUS = 4,
    BLOCK_PLANES = 48
};

int stencil_loop(float *restrict out, const float *restrict in, int64_t side, int64_t block_rows,
                 const float *restrict c) {
    const int64_t end = side - RADIUS, plane = side * side;
#pragma omp parallel for collapse(2) schedule(dynamic)
    for (int64_t z0 = RADIUS; z0 < end; z0 += BLOCK_PLANES)
        for (int64_t y0 = RADIUS; y0 < end; y0 += block_rows)
            for (int64_t z = z0; z < z0 + BLOCK_PLANES && z < end; z++)
                for (int64_t y = y0; y < y0 + block_rows && y < end; y++) {
                    const float *u = in + z * plane + y * side;
                    float *row = out + z * plane + y * side;
#pragma omp simd
                    for (int64_t x = RADIUS; x < end; x++) {
                        float sum = c[0] * u[x];
#pragma GCC unroll 4
                        for (int64_t r = 1; r <= RADIUS; r++)
                            sum += c[r] * (u[x - r] + u[x + r] + u[x - r * side] + u[x + r * side] +
                                           u[x - r * plane] + u[x + r * plane]);
                        row[x] = sum;
                    }
                }
    return 0;
}
