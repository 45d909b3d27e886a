/* The vector kernels of the CPU back end. Each takes the number of steps done. */
#ifndef GW_WAVE_CPU_CPU_H
#define GW_WAVE_CPU_CPU_H

#include "cpu/isa.h"
#include "wave/backend.h"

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

GW_REAL_DECLARE(gw_wave_kernels, gw_wave_kernels);

#endif
