/* --table: a row of measures for each region. */
#include "commands/regions/regions.h"

#include <ctype.h>
#include <string.h>

enum {
    STATISTICS = 5
};

typedef struct table {
    const cli_regions *regions;
    int64_t count;
    gw_view cells, centroid, box, statistics[STATISTICS];
} table;

/* The axis's letter if that is its own, else its number. */
static cli_words name_of(const gw_image *image, int axis) {
    const char letter = image->axes[axis];
    cli_words name;
    if (isalpha((unsigned char)letter) &&
        strchr(image->axes, letter) == strrchr(image->axes, letter))
        (void)snprintf(name.text, sizeof name.text, "%c", tolower((unsigned char)letter));
    else
        (void)snprintf(name.text, sizeof name.text, "axis%d", axis);
    return name;
}

static void replace_by_space(FILE *stream, unsigned character) {
    (void)character;
    (void)fputc(' ', stream);
}

/* The unit is the file's text, so nothing in it may end the cell. */
static void write_unit(FILE *stream, const char *unit, int power) {
    if (!*unit)
        return;
    (void)fputs(" (", stream);
    cli_write_escaped(stream, unit, ",;\"", replace_by_space);
    (void)fputs(power == 3 ? "^3)" : power == 2 ? "^2)" : ")", stream);
}

static void write_header(FILE *stream, const cli_regions *regions) {
    static const char *const EXTENTS[] = {"length", "area", "volume"};
    const gw_axes *axes = &regions->options.axes;
    (void)fputs("label", stream);
    for (int axis = 0; axis < regions->input->view.ndim; axis++)
        if (!cli_has_axis(axes, axis))
            (void)fprintf(stream, ",%s", name_of(regions->input, axis).text);
    (void)fprintf(stream, ",cells,%s", EXTENTS[axes->count - 1]);
    write_unit(stream, regions->unit, axes->count);
    for (int i = 0; i < axes->count; i++) {
        (void)fprintf(stream, ",centroid_%s", name_of(regions->input, axes->index[i]).text);
        write_unit(stream, regions->unit, 1);
    }
    for (int i = 0; i < axes->count; i++) {
        const cli_words name = name_of(regions->input, axes->index[i]);
        (void)fprintf(stream, ",start_%s (px),stop_%s (px)", name.text, name.text);
    }
    (void)fputs(",sum,mean,variance,min,max\n", stream);
}

static void write_row(FILE *stream, const table *all, int64_t row) {
    const gw_regions_options *options = &all->regions->options;
    const gw_axes *axes = &options->axes;
    const int ndim = all->regions->input->view.ndim;
    const int64_t cells = ((const int64_t *)all->cells.data)[row];
    const int64_t *box = (const int64_t *)all->box.data + row * ndim * 2;
    const double *centroid = (const double *)all->centroid.data + row * ndim;
    double extent = (double)cells;
    (void)fprintf(stream, "%lld", (long long)row + 1);
    for (int axis = 0; axis < ndim; axis++)
        if (!cli_has_axis(axes, axis))
            (void)fprintf(stream, ",%lld", (long long)box[2 * axis]);
    for (int i = 0; i < axes->count; i++)
        extent *= options->spacing[i];
    (void)fprintf(stream, ",%lld,%.12g", (long long)cells, extent);
    for (int i = 0; i < axes->count; i++)
        (void)fprintf(stream, ",%.12g", centroid[axes->index[i]] * options->spacing[i]);
    for (int i = 0; i < axes->count; i++)
        (void)fprintf(stream, ",%lld,%lld", (long long)box[2 * axes->index[i]],
                      (long long)box[2 * axes->index[i] + 1]);
    for (int i = 0; i < STATISTICS; i++)
        (void)fprintf(stream, ",%s",
                      cli_number_text(((const double *)all->statistics[i].data)[row]).text);
    (void)fputc('\n', stream);
}

static void write_table(FILE *stream, const void *data) {
    const table *all = data;
    write_header(stream, all->regions);
    for (int64_t row = 0; row < all->count && !cli_write_is_stopped(); row++)
        write_row(stream, all, row);
}

gw_status cli_regions_write_table(cli_run *run, const cli_regions *regions, const gw_view *labels,
                                  int64_t count) {
    const int64_t shape[] = {count, labels->ndim, 2};
    table all = {.regions = regions, .count = count};
    gw_view *statistics = all.statistics;
    GW_TRY(cli_allocate_view(run, GW_INT64, 1, shape, &all.cells));
    GW_TRY(cli_allocate_view(run, GW_FLOAT64, 2, shape, &all.centroid));
    GW_TRY(cli_allocate_view(run, GW_INT64, 3, shape, &all.box));
    for (int i = 0; i < STATISTICS; i++)
        GW_TRY(cli_allocate_view(run, GW_FLOAT64, 1, shape, &statistics[i]));
    const gw_measures measures = {.size = sizeof measures,
                                  .cells = &all.cells,
                                  .centroid = &all.centroid,
                                  .box = &all.box,
                                  .sum = &statistics[0],
                                  .mean = &statistics[1],
                                  .variance = &statistics[2],
                                  .min = &statistics[3],
                                  .max = &statistics[4]};
    GW_TRY(gw_measure(run->context, labels, &regions->input->view, count, &measures, &run->call));
    return cli_write_text(cli_text(run, "table"), write_table, &all);
}
