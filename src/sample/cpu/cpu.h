/* The parts of the CPU back end. */
#ifndef GW_SAMPLE_CPU_CPU_H
#define GW_SAMPLE_CPU_CPU_H

#include "cpu/isa.h"
#include "sample/backend.h"

enum {
    GW_POINT_ROW = 128 /* points that go through the vector loops together; they stay in L1 */
};

/* Keeps a filter's partial sums in range: the magnitudes of the weights add up to at most 1.55
 * along an axis (Lanczos), and so to less than 4 in a volume. */
#define GW_FILTER_SCALE 0.25

/* Input cells that taps are read from. Offsets count elements of plain float32 or float64 memory,
 * whose pitch along x is 1, or bytes of any other array. */
typedef struct gw_tap_source {
    int64_t pitch[3];
    double low[3], high[3]; /* the cells whose taps it holds */
    int64_t start;          /* the offset of `low`'s first tap, such that none is negative */
    bool complete;          /* every position is known to lie there */
} gw_tap_source;

/* What gw_points.offset holds for a point that the cells cannot serve. */
enum {
    GW_UNHELD = -1,
    GW_BLANK = -2 /* its value is the fill value */
};

/* A row of points on its way from positions to values. */
typedef struct gw_points {
    _Alignas(GW_LINE_BYTES) double position[3][GW_POINT_ROW];
    double layer_offset[GW_POINT_ROW]; /* if layers are picked; -infinity for none */
    int64_t offset[GW_POINT_ROW];      /* of the first tap */
    union {
        float f32[3][GW_POINT_ROW];
        double f64[3][GW_POINT_ROW];
    } fraction;
    int32_t column_cell[3][GW_POINT_ROW]; /* the columns' part of each position, in fixed point */
    uint32_t column_bits[3][GW_POINT_ROW];
    int count;
} gw_points;

/* Loops run over whole vectors, which spares them their tails. */
GW_INLINE int gw_points_padded(const gw_points *points, int lanes) {
    return (points->count + lanes - 1) & -lanes;
}

typedef enum gw_located {
    GW_ALL_SERVED,
    GW_SOME_BLANK,
    GW_NOT_LOCATED
} gw_located;

/* A faster way from a bounded matrix or a plain float32 map to float32 fractions. */
typedef struct gw_narrow_kernels {
    /* For a matrix, before the rows of a tile that starts at column x. */
    void (*begin_tile)(const gw_sampling *work, const gw_matrix *matrix, int64_t x,
                       gw_points *points);
    /* Sets offsets and fractions, or declines: a row with unheld points, for one. */
    gw_located (*locate)(const gw_sampling *work, const gw_matrix *matrix,
                         const gw_tap_source *cells, const int64_t first[3], gw_points *points);
    /* A matrix's positions as `locate` rounds them, for a row that it declined. */
    void (*position)(const gw_sampling *work, const gw_matrix *matrix, const int64_t first[3],
                     gw_points *points);
} gw_narrow_kernels;

typedef struct gw_point_kernels {
    /* Sets the positions of `count` output cells from `first` (z, y, x) on. */
    void (*position)(const gw_sampling *work, const gw_matrix *matrix, const int64_t first[3],
                     gw_points *points);
    /* Applies gw_limit_position(). */
    void (*limit)(const gw_sampling *work, gw_points *points);
    /* Sets offsets and fractions. Returns whether any point is unheld or blank. */
    bool (*locate)(const gw_sampling *work, const gw_tap_source *cells, bool picking,
                   gw_points *points);
    /* Unheld and blank points get some value. `values` has room for whole vectors. */
    void (*blend)(const gw_sampling *work, const gw_tap_source *cells, const void *base,
                  const gw_points *points, const int64_t *offsets, void *values);
    /* After `blend`, takes the values that are not finite again as cpu/simd_overflow.h says. */
    void (*rescale)(const gw_sampling *work, const gw_tap_source *cells, const void *base,
                    const gw_points *points, const int64_t *offsets, void *values);
    /* Linear, in a layer of pixels of 3 or 4 bytes, which must have 8 bytes to spare after it.
     * `values` has a row for each colour, `apart` cells apart. */
    void (*blend_pixels)(const gw_tap_source *cells, const char *base, int colours,
                         const gw_points *points, const int64_t *offsets, void *values,
                         int64_t apart);
    /* Rounds whole vectors of values for work that `rounds_away`. */
    void (*round_away)(const gw_sampling *work, int64_t count, void *values);
} gw_point_kernels;

typedef struct gw_sample_kernels {
    gw_status (*sample)(gw_job *job, const gw_sampling *work, gw_buffer *scratch);
    gw_status (*mask)(gw_job *job, const gw_sampling *work);
} gw_sample_kernels;

/* A kernel for some zooms and shifts. It sets `done` if it served. */
typedef struct gw_grid_kernels {
    gw_status (*sample)(gw_job *job, const gw_sampling *work, gw_buffer *scratch, bool *done);
} gw_grid_kernels;

typedef struct gw_shrink_kernels {
    gw_status (*resize)(gw_job *job, const gw_resizing *work);
} gw_shrink_kernels;

/* A kernel for some resizes of unbroken rows. It sets `done` if it served. */
typedef struct gw_row_resize_kernels {
    gw_status (*resize)(gw_job *job, const gw_resizing *work, bool *done);
} gw_row_resize_kernels;

/* The nearest filter as a plain copy of pixels. It sets `done` if it served. */
gw_status gw_sample_pick(gw_job *job, const gw_sampling *work, gw_buffer *scratch, bool *done);

GW_SIMD_DECLARE(gw_row_resize_kernels, gw_halve);
GW_SIMD_DECLARE(gw_row_resize_kernels, gw_row_resize);
GW_SIMD_DECLARE(gw_narrow_kernels, gw_narrow_rows);
GW_REAL_DECLARE(gw_point_kernels, gw_point_rows);
GW_REAL_DECLARE(gw_sample_kernels, gw_sample_tiles);
GW_REAL_DECLARE(gw_grid_kernels, gw_sample_grid);
GW_REAL_DECLARE(gw_shrink_kernels, gw_shrink);

#endif
