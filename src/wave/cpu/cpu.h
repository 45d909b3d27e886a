/* The vector kernels of the CPU back end. Each takes the number of steps done. */
#ifndef GW_WAVE_CPU_CPU_H
#define GW_WAVE_CPU_CPU_H

#include "cpu/isa.h"
#include "wave/passes.h"

/* Whole rows: z and y from `first` up to `end`. */
typedef struct gw_wave_rows {
    int first[2], end[2];
} gw_wave_rows;

typedef struct gw_wave_kernels {
    /* These two write the next field, and return whether all they wrote is finite. */
    bool (*update)(const gw_wave_grid *grid, int64_t step, gw_wave_rows rows);
    bool (*inject)(const gw_wave_grid *grid, const gw_wave_points *points, int64_t step,
                   int64_t first, int64_t end);
    /* These two read the present field. */
    void (*record)(const gw_wave_grid *grid, const gw_wave_points *points, int64_t step,
                   int64_t first, int64_t end);
    void (*map)(const gw_wave_grid *grid, const gw_wave_points *points, int64_t step,
                gw_wave_rows rows);
} gw_wave_kernels;

/* What a gradient adds to `update` and `inject`, on rows that are still in the cache. */
typedef struct gw_wave_gradient_kernels {
    /* Before and after a forward update, these write the history's row `kept`. */
    void (*keep_older)(const gw_wave_grid *grid, int64_t step, gw_wave_rows rows, void *kept);
    void (*keep_change)(const gw_wave_grid *grid, int64_t step, gw_wave_rows rows, void *kept);
    void (*add_energy)(const gw_wave_grid *grid, int64_t step, gw_wave_rows rows);
    /* Before a transposed update, takes the residuals off the older field. */
    void (*feed)(const gw_wave_grid *grid, const gw_wave_points *points, int64_t step,
                 int64_t first, int64_t end);
    /* After one, which leaves the layers out: does those, and images `kept` unless it is NULL. */
    void (*finish)(const gw_wave_grid *grid, int64_t step, gw_wave_rows rows, const void *kept);
    /* After a transposed step with a medium, which leaves out only the layers' recursion. */
    void (*answer)(const gw_wave_grid *grid, int64_t step, gw_wave_rows rows);
    /* Adds the new field times the forward step's forcing to the source image. */
    void (*image_sources)(const gw_wave_grid *grid, const gw_wave_points *fired, int64_t step,
                          int64_t first, int64_t end);
} gw_wave_gradient_kernels;

typedef struct gw_wave_medium_kernels {
    /* A whole step either way, with its sources, history and images. Returns as `update` does. */
    bool (*step)(const gw_wave_grid *grid, const gw_wave_points *points, int64_t step,
                 gw_wave_rows rows);
} gw_wave_medium_kernels;

GW_REAL_DECLARE(gw_wave_kernels, gw_wave_kernels);
GW_REAL_DECLARE(gw_wave_gradient_kernels, gw_wave_gradients);
GW_REAL_DECLARE(gw_wave_medium_kernels, gw_wave_medium);

/* From passes.c; each is as gw_wave_backend describes. */
gw_status gw_wave_cpu_survey(gw_job *job, const gw_stack *values, int64_t first_index,
                             gw_wave_range allowed, gw_wave_survey *survey);
gw_status gw_wave_cpu_fill(gw_job *job, const gw_wave_grid *grid, const gw_wave_filling *model);
gw_status gw_wave_cpu_zero(gw_job *job, void *data, size_t bytes);
gw_status gw_wave_cpu_compare(gw_job *job, const gw_wave_comparison *comparison);
gw_status gw_wave_cpu_add_up(gw_job *job, const gw_wave_grid *grid, const gw_wave_totals *totals);
gw_status gw_wave_cpu_couple(gw_job *job, const gw_wave_grid *grid,
                             const gw_wave_coupling *coupling);
gw_status gw_wave_cpu_add_parts(gw_job *job, const gw_wave_parts *parts);
gw_status gw_wave_cpu_fit_tone(gw_job *job, const gw_wave_grid *grid, const gw_wave_tone_fit *fit);

#endif
