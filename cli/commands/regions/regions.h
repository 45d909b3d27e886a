/* What the commands label and distance share. */
#ifndef GW_CLI_REGIONS_H
#define GW_CLI_REGIONS_H

#include "framework/command.h"
#include "gridwave/regions.h"

#define CLI_THRESHOLD_OPTION                                                                       \
    {                                                                                              \
        .name = "threshold", .value = "V|otsu",                                                    \
        .help = "the foreground is what lies above V, or above each layer's Otsu threshold "       \
                "(default: what is not 0)"                                                         \
    }
#define CLI_SPACING_OPTION                                                                         \
    {                                                                                              \
        .name = "spacing", .value = "D[,D[,D]]",                                                   \
        .help = "the size of a cell, or its size along each axis, in place of the file's"          \
    }

typedef struct cli_regions {
    gw_image *input;
    gw_regions_options options;
    char unit[sizeof(gw_spacing){0}.unit]; /* of the spacing: "px" for cells; may be empty */
    bool has_threshold, is_otsu;
    double threshold;
} cli_regions;

/* Reads the shared flags and the input. The spacing is 1 unless the command `measures`. */
gw_status cli_regions_begin(cli_run *run, bool measures, cli_regions *regions);

/* The input itself, or what --threshold makes of it. */
gw_status cli_regions_mask(cli_run *run, const cli_regions *regions, gw_view *mask);

/* Measures the labels and writes --table. */
gw_status cli_regions_write_table(cli_run *run, const cli_regions *regions, const gw_view *labels,
                                  int64_t count);

#endif
