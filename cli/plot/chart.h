/* Charts of a histogram. */
#ifndef GW_CLI_PLOT_CHART_H
#define GW_CLI_PLOT_CHART_H

#include "framework/command.h"
#include "gridwave/histogram.h"

typedef struct cli_histogram {
    const char *title;
    gw_dtype dtype; /* of the values */
    int64_t layers, bins;
    const double *edges;
    const double *counts; /* (layers, bins) */
    int layer_ndim;
    int64_t layer_shape[GW_MAX_AXES];
    char layer_axes[GW_MAX_AXES + 1]; /* their letters */
    bool weighted, log;
} cli_histogram;

/* "T2 C0", or "red" for a colour image. */
cli_words cli_layer_name(const cli_histogram *histogram, int64_t layer);

/* Bars for the sum of the layers from `first` up to `end`. */
void cli_print_chart(cli_run *run, const cli_histogram *histogram, int64_t first, int64_t end);

/* For cli_write_text(). */
void cli_write_svg(FILE *stream, const void *data /* a cli_histogram */);

#endif
