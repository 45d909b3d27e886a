/* gridwave histogram */
#include "plot/chart.h"

#include <math.h>
#include <string.h>

enum {
    MOST_LISTED_EDGES = 4096,
    TURNED_COUNTS = 1 << 18,  /* at a time, from rows of bins into the rows of a CSV file */
    EVICTED_COUNTS = 1 << 19, /* at a time: 4 MiB */
    MOST_CHARTS = 4           /* more layers than this share one */
};

static const double PERCENTILES[] = {1, 25, 50, 75, 99};

typedef struct result {
    const cli_run *run;
    cli_histogram histogram;
    gw_view counts, outside; /* float64 */
    double *turned;          /* (layers, turned_bins) */
    int64_t turned_bins;
} result;

/* ---- Arguments ---- */

static gw_status read_bins(cli_run *run, gw_histogram_options *options) {
    const char *bins = cli_text(run, "bins");
    options->has_range = cli_text(run, "range") != NULL;
    GW_TRY(cli_numbers(run, "range", 2, 2, options->range, NULL));
    if (bins && strchr(bins, ',')) {
        double *edges = cli_allocate(run, MOST_LISTED_EDGES, sizeof *edges);
        int count;
        if (!edges)
            return GW_ERROR_MEMORY;
        GW_TRY(cli_numbers(run, "bins", 2, MOST_LISTED_EDGES, edges, &count));
        options->edges = edges;
        options->bins = count - 1;
    } else {
        GW_TRY(cli_integer(run, "bins", 1, GW_MAX_BINS, &options->bins));
    }
    /* The library's checks, before any file is read. */
    const gw_view like = gw_view_dense(NULL, GW_FLOAT64, 0, NULL);
    int64_t shape[GW_MAX_AXES];
    int ndim;
    if (gw_histogram_shape(&like, options, &ndim, shape) != GW_OK)
        return CLI_USAGE(run, "%s", gw_last_error());
    return GW_OK;
}

/* ---- Counting ---- */

static void name_layers(const gw_image *image, const gw_axes *axes, cli_histogram *histogram) {
    unsigned worked = axes->count ? 0 : ~0U;
    for (int i = 0; i < axes->count; i++)
        worked |= 1U << axes->index[i];
    histogram->layers = 1;
    for (int axis = 0; axis < image->view.ndim; axis++) {
        if (!(worked >> axis & 1)) {
            histogram->layer_axes[histogram->layer_ndim] = image->axes[axis];
            histogram->layers *= histogram->layer_shape[histogram->layer_ndim++] =
                image->view.shape[axis];
        }
    }
}

/* In place, since there may be more counts than values. */
static void to_float64(gw_view *view) {
    if (view->dtype == GW_FLOAT64)
        return;
    for (char *at = view->data, *end = at + gw_view_count(view) * sizeof(double); at < end;
         at += sizeof(double)) {
        int64_t count;
        memcpy(&count, at, sizeof count);
        memcpy(at, &(double){(double)count}, sizeof(double));
    }
    view->dtype = GW_FLOAT64;
}

static gw_status count(cli_run *run, gw_histogram_options *options, result *found) {
    gw_image *image;
    const gw_view *mask, *weights;
    int64_t shape[GW_MAX_AXES];
    int ndim;
    GW_TRY(cli_read_input(run, &image));
    if (cli_text(run, "axes") || cli_text(run, "per-layer"))
        GW_TRY(cli_axes(run, image, 1, cli_text(run, "axes") ? GW_MAX_AXES : 2, &options->axes));
    GW_TRY(cli_read_companion(run, "mask", image, &mask));
    GW_TRY(cli_read_companion(run, "weights", image, &weights));
    GW_TRY(gw_histogram_resolve(run->context, &image->view, mask, options, &run->call));
    GW_TRY(gw_histogram_shape(&image->view, options, &ndim, shape));
    GW_TRY(cli_allocate_scratch(run, weights ? GW_FLOAT64 : GW_INT64, ndim, shape, &found->counts));
    shape[ndim - 1] = GW_OUTSIDE_TALLIES;
    GW_TRY(cli_allocate_scratch(run, found->counts.dtype, ndim, shape, &found->outside));
    GW_TRY(gw_histogram(run->context, &image->view, mask, weights, &found->counts, &found->outside,
                        options, &run->call));
    to_float64(&found->counts);
    to_float64(&found->outside);

    gw_view edges;
    GW_TRY(cli_allocate_scratch(run, GW_FLOAT64, 1, &(int64_t){options->bins + 1}, &edges));
    const char *name = run->operands[0] + gw_folder_length(run->operands[0]);
    found->histogram = (cli_histogram){.title = name,
                                       .dtype = image->view.dtype,
                                       .bins = options->bins,
                                       .edges = edges.data,
                                       .counts = found->counts.data,
                                       .weighted = weights != NULL,
                                       .log = cli_text(run, "log") != NULL};
    name_layers(image, &options->axes, &found->histogram);
    return gw_histogram_edges(options, edges.data);
}

/* ---- Reporting ---- */

/* Reading one count from each layer would page mapped counts in again for every row. */
static void turn_block(const result *found, int64_t bin) {
    const cli_histogram *histogram = &found->histogram;
    const int64_t block = found->turned_bins, bins = histogram->bins;
    const int64_t group = gw_divide_up(EVICTED_COUNTS, bins);
    for (int64_t first = 0; first < histogram->layers; first += group) {
        const int64_t layers = gw_min(group, histogram->layers - first);
        const double *counts = histogram->counts + first * bins;
        for (int64_t layer = 0; layer < layers; layer++)
            memcpy(found->turned + (first + layer) * block, counts + layer * bins + bin,
                   gw_min(block, bins - bin) * sizeof *counts);
        const gw_view part = gw_view_dense(counts, GW_FLOAT64, 2, (int64_t[]){layers, bins});
        cli_evict(found->run, &part);
    }
}

static void write_csv(FILE *stream, const void *data) {
    const result *found = data;
    const cli_histogram *histogram = &found->histogram;
    const int64_t block = found->turned_bins;
    fputs("low,high", stream);
    for (int64_t layer = 0; layer < histogram->layers; layer++)
        fprintf(stream, ",%s",
                histogram->layer_ndim ? cli_layer_name(histogram, layer).text : "count");
    for (int64_t bin = 0; bin < histogram->bins && !cli_write_is_stopped(); bin++) {
        if (bin % block == 0)
            turn_block(found, bin);
        fprintf(stream, "\n%s,%s", cli_number_text(histogram->edges[bin]).text,
                cli_number_text(histogram->edges[bin + 1]).text);
        for (int64_t layer = 0; layer < histogram->layers; layer++)
            fprintf(stream, ",%s",
                    cli_number_text(found->turned[layer * block + bin % block]).text);
    }
    fputc('\n', stream);
}

/* The first `ndim` axes of a float64 view as nested lists, starting at `at`. */
static void report_nested(cli_run *run, const char *key, const gw_view *view, int axis, int ndim,
                          const char *at) {
    if (axis == ndim) {
        cli_json_number(run, key, *(const double *)at);
        return;
    }
    cli_json_open(run, key, '[');
    for (int64_t i = 0; i < view->shape[axis]; i++)
        report_nested(run, NULL, view, axis + 1, ndim, at + i * view->strides[axis]);
    cli_json_close(run, ']');
}

static void report_json(cli_run *run, const result *found) {
    static const char *const tallies[GW_OUTSIDE_TALLIES] = {"below", "above", "nan"};
    const int ndim = found->counts.ndim;
    report_nested(run, "counts", &found->counts, 0, ndim, found->counts.data);
    cli_json_numbers(run, "edges", found->histogram.edges, found->histogram.bins + 1);
    for (int i = 0; i < GW_OUTSIDE_TALLIES; i++)
        report_nested(run, tallies[i], &found->outside, 0, ndim - 1,
                      (const char *)found->outside.data + i * sizeof(double));
}

static void print_layer(cli_run *run, const result *found, int64_t layer) {
    const cli_histogram *histogram = &found->histogram;
    const double *own = histogram->counts + layer * histogram->bins;
    const double *tallies = (const double *)found->outside.data + layer * GW_OUTSIDE_TALLIES;
    const gw_view counts = gw_view_dense(own, GW_FLOAT64, 1, &histogram->bins);
    const gw_view outside = gw_view_dense(tallies, GW_FLOAT64, 1, &(int64_t){GW_OUTSIDE_TALLIES});
    double total = 0, percentiles[GW_COUNT_OF(PERCENTILES)], otsu;
    for (int64_t bin = 0; bin < histogram->bins; bin++)
        total += own[bin];
    cli_print(run, "%-9s %11.11g %6.11g %6.11g %6.11g", cli_layer_name(histogram, layer).text,
              total, tallies[GW_OUTSIDE_BELOW], tallies[GW_OUTSIDE_ABOVE], tallies[GW_OUTSIDE_NAN]);
    /* Negative weights leave a layer without statistics. */
    if (gw_histogram_percentile(run->context, &counts, &outside, histogram->edges, histogram->dtype,
                                PERCENTILES, GW_COUNT_OF(PERCENTILES), percentiles,
                                NULL) == GW_OK &&
        gw_histogram_otsu(run->context, &counts, histogram->edges, histogram->dtype, &otsu, NULL) ==
            GW_OK) {
        for (int i = 0; i < GW_COUNT_OF(PERCENTILES); i++)
            cli_print(run, " %8.5g", percentiles[i]);
        cli_print(run, " %8.5g", otsu);
    }
    cli_print(run, "\n");
}

static void print_report(cli_run *run, const result *found) {
    const cli_histogram *histogram = &found->histogram;
    cli_print(run, "%s, %lld %s from %.10g to %.10g%s\n", gw_dtype_name(histogram->dtype),
              (long long)histogram->bins, histogram->bins == 1 ? "bin" : "bins",
              histogram->edges[0], histogram->edges[histogram->bins],
              histogram->log ? ", bars on a log scale" : "");
    const bool apart = histogram->layers <= MOST_CHARTS;
    for (int64_t layer = 0; layer < (apart ? histogram->layers : 1); layer++) {
        if (histogram->layers > 1)
            cli_print(run, "\n%s", apart ? cli_layer_name(histogram, layer).text : "all layers");
        cli_print(run, "\n");
        cli_print_chart(run, histogram, layer, apart ? layer + 1 : histogram->layers);
    }
    cli_print(run, "\n%-9s %11s %6s %6s %6s", "layer", "in bins", "below", "above", "nan");
    for (int i = 0; i < GW_COUNT_OF(PERCENTILES); i++)
        cli_print(run, " %7g%%", PERCENTILES[i]);
    cli_print(run, " %8s\n", "otsu");
    for (int64_t layer = 0; layer < histogram->layers; layer++)
        print_layer(run, found, layer);
}

static gw_status write_file(cli_run *run, const char *flag, void (*write)(FILE *, const void *),
                            const void *data) {
    const char *path = cli_text(run, flag);
    if (!path)
        return GW_OK;
    GW_TRY(cli_write_text(path, write, data));
    cli_note(run, "wrote %s", path);
    return GW_OK;
}

static gw_status run_histogram(cli_run *run) {
    gw_histogram_options options = {.size = sizeof options};
    result found = {.run = run};
    GW_TRY(read_bins(run, &options));
    GW_TRY(count(run, &options, &found));
    found.turned_bins = gw_divide_up(TURNED_COUNTS, gw_max(found.histogram.layers, 1));
    found.turned =
        cli_allocate(run, found.turned_bins * found.histogram.layers, sizeof *found.turned);
    if (!found.turned)
        return GW_ERROR_MEMORY;
    GW_TRY(write_file(run, "plot", cli_write_svg, &found.histogram));
    GW_TRY(write_file(run, "output", write_csv, &found));
    GW_TRY(cli_json_stream(run));
    if (run->json)
        report_json(run, &found);
    else if (!run->quiet || !(cli_text(run, "output") || cli_text(run, "plot")))
        print_report(run, &found);
    return GW_OK;
}

static const cli_option options[] = {
    {.name = "bins", .value = "N", .help = "the number of even bins, or edges such as 0,10,100"},
    {.name = "range", .value = "LO,HI", .help = "the ends of the even bins"},
    {.name = "per-layer",
     .help = "one histogram for each plane and colour, instead of one for all"},
    {.name = "mask",
     .value = "FILE",
     .help = "count only where this array is not 0",
     .kind = CLI_INPUT},
    {.name = "weights",
     .value = "FILE",
     .help = "sum this array's values instead of counting",
     .kind = CLI_INPUT},
    {.name = "output",
     .value = "CSV",
     .help = "write each bin's edges and counts",
     .kind = CLI_OUTPUT,
     .ending = ".csv"},
    {.name = "plot",
     .value = "SVG",
     .help = "draw a labelled chart",
     .kind = CLI_OUTPUT,
     .ending = ".svg"},
    {.name = "log", .help = "chart the counts on a log scale"},
    {0},
};

const cli_command cli_histogram_command = {
    .name = "histogram",
    .summary = "count a file's values, and chart them",
    .operands = {"IN"},
    .details =
        "Shows a bar chart, percentiles and Otsu's threshold. A bin holds its lower edge, and "
        "the last also its upper; other values are tallied as below, above or nan. By "
        "default, 8- and 16-bit integers get a bin for each value, and other types 256 bins "
        "from their minimum to their maximum. --axes names the axes that each histogram "
        "spans, such as ZYX for one for each channel of a volume.",
    .example =
        "gridwave histogram stack.tif --log\n"
        "gridwave histogram photo.png --per-layer --bins 64 --output counts.csv --plot counts.svg",
    .options = options,
    .shared = CLI_READS | CLI_AXES,
    .run = run_histogram,
};
