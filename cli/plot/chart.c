/* Charts of a histogram, as text and as SVG. Both show only the bins that are occupied, and join
 * them in groups of a whole number, so that grouping makes no pattern of its own. */
#include "plot/chart.h"

#include <math.h>
#include <string.h>

enum {
    TEXT_ROWS = 20,
    BAR_COLUMNS = 44,
    SVG_STEPS = 256,
    SVG_WIDTH = 800,
    SVG_HEIGHT = 450,
    LEFT = 84, /* the plot's sides, in pixels */
    RIGHT = 680,
    TOP = 44,
    BOTTOM = 396,
    MOST_IN_LEGEND = 16,
    TICKS = 6 /* about */
};

cli_words cli_layer_name(const cli_histogram *histogram, int64_t layer) {
    static const char *const colours[] = {"red", "green", "blue"};
    cli_words name = {"all"};
    int64_t within = histogram->layers;
    for (int axis = 0, used = 0; axis < histogram->layer_ndim; axis++) {
        const char letter = histogram->layer_axes[axis], *space = axis ? " " : "";
        const int64_t size = histogram->layer_shape[axis], index = layer / (within /= size) % size;
        char *end = name.text + used;
        if (letter == 'S' && (size == 3 || size == 4) && index < 3)
            used += sprintf(end, "%s%s", space, colours[index]);
        else
            used += sprintf(end, "%s%c%lld", space, letter == '?' ? 'L' : letter, (long long)index);
    }
    return name;
}

typedef struct grouping {
    const cli_histogram *of;
    int64_t first, end; /* bins */
    int64_t size, groups;
} grouping;

static grouping group_bins(const cli_histogram *of, int most) {
    grouping made = {.of = of, .first = of->bins};
    for (int64_t layer = 0; layer < of->layers; layer++) {
        for (int64_t bin = 0; bin < of->bins; bin++) {
            if (of->counts[layer * of->bins + bin] != 0) {
                made.first = gw_min(made.first, bin);
                made.end = gw_max(made.end, bin + 1);
            }
        }
    }
    if (made.end == 0 || of->bins <= most) {
        made.first = 0;
        made.end = of->bins;
    }
    made.size = gw_divide_up(made.end - made.first, most);
    made.groups = gw_divide_up(made.end - made.first, made.size);
    return made;
}

static int64_t first_bin(const grouping *by, int64_t group) {
    return gw_min(by->first + group * by->size, by->of->bins);
}

static double edge_of(const grouping *by, int64_t group) {
    return by->of->edges[first_bin(by, group)];
}

static double sum_of(const grouping *by, int64_t layer, int64_t group) {
    double sum = 0;
    for (int64_t bin = first_bin(by, group); bin < first_bin(by, group + 1); bin++)
        sum += by->of->counts[layer * by->of->bins + bin];
    return sum;
}

/* Significant digits that tell numbers about `step` apart, up to `reach` from 0. */
static int digits_for(double reach, double step) {
    return (int)fmin(fmax(ceil(log10(reach / step)) + 1, reach < 1e6 ? 6 : 3), 17);
}

/* Where a sum lies between the chart's foot and its head, from 0 to 1. */
typedef struct scale {
    bool log;
    double foot, head; /* with `log`, as powers of 10 */
} scale;

/* Start with {log, INFINITY, -INFINITY}. A bar of 0 or less is not drawn. */
static void scale_include(scale *by, double sum) {
    if (sum > 0 && isfinite(sum)) {
        by->foot = by->log ? fmin(by->foot, floor(log10(sum)) - 0.5) : 0;
        by->head = fmax(by->head, by->log ? log10(sum) : sum);
    }
}

static double scale_share(const scale *by, double sum) {
    return sum > 0 ? fmin(((by->log ? log10(sum) : sum) - by->foot) / (by->head - by->foot), 1) : 0;
}

/* ---- Text ---- */

void cli_print_chart(cli_run *run, const cli_histogram *histogram, int64_t first, int64_t end) {
    const grouping by = group_bins(histogram, TEXT_ROWS);
    scale lengths = {histogram->log, INFINITY, -INFINITY};
    double sums[TEXT_ROWS] = {0};
    char bar[BAR_COLUMNS];
    memset(bar, '#', sizeof bar);
    for (int64_t layer = first; layer < end; layer++) /* in the order of mapped counts */
        for (int64_t row = 0; row < by.groups; row++)
            sums[row] += sum_of(&by, layer, row);
    for (int64_t row = 0; row < by.groups; row++)
        scale_include(&lengths, sums[row]);
    for (int64_t row = 0; row < by.groups; row++) {
        const double low = edge_of(&by, row), high = edge_of(&by, row + 1);
        const int digits = digits_for(fmax(fabs(low), fabs(high)), high - low);
        const int length = (int)ceil(scale_share(&lengths, sums[row]) * BAR_COLUMNS);
        cli_print(run, "%11.*g .. %-11.*g |%-*.*s %.11g\n", digits, low, digits, high, BAR_COLUMNS,
                  length, bar, sums[row]);
    }
}

/* ---- SVG ---- */

/* XML 1.0 has no way to write most control characters. */
static void escape(FILE *stream, unsigned character) {
    fprintf(stream, "&#%u;", character >= ' ' && character < 0x80 ? character : '?');
}

/* 1, 2 or 5 times a power of 10, for about TICKS ticks in twice `half_span`. */
static double tick_step(double half_span) {
    const double rough = half_span / TICKS * 2, power = pow(10, floor(log10(rough)));
    return power * (rough <= 1.4 * power ? 1
                    : rough <= 3 * power ? 2
                    : rough <= 7 * power ? 5
                                         : 10);
}

static double x_of(const grouping *by, double value) {
    const double low = edge_of(by, 0) / 2, high = edge_of(by, by->groups) / 2;
    return LEFT + (RIGHT - LEFT) * (high > low ? (value / 2 - low) / (high - low) : 0.5);
}

static double y_of(const scale *heights, double sum) {
    return BOTTOM - (BOTTOM - TOP) * scale_share(heights, sum);
}

static void write_value_axis(FILE *stream, const grouping *by) {
    const double low = edge_of(by, 0), high = edge_of(by, by->groups);
    const double step = tick_step(high / 2 - low / 2);
    const int digits = digits_for(fmax(fabs(low), fabs(high)), step);
    for (int i = 0; i < 2 * TICKS && (ceil(low / step) + i) * step <= high; i++) {
        const double value = (ceil(low / step) + i) * step, x = x_of(by, value);
        fprintf(stream,
                "<path d='M%.1f %dv5' stroke='black'/>"
                "<text x='%.1f' y='%d' text-anchor='middle'>%.*g</text>\n",
                x, BOTTOM, x, BOTTOM + 20, digits, value);
    }
    fprintf(stream, "<text x='%d' y='%d' text-anchor='middle'>value (%s)</text>\n",
            (LEFT + RIGHT) / 2, BOTTOM + 42, gw_dtype_name(by->of->dtype));
}

static void write_count_axis(FILE *stream, const grouping *by, const scale *heights) {
    const bool whole = heights->log || !by->of->weighted;
    const double step = fmax(tick_step((heights->head - heights->foot) / 2), whole ? 1 : 0);
    for (int i = 0; i < 2 * TICKS && (ceil(heights->foot / step) + i) * step <= heights->head;
         i++) {
        const double tick = (ceil(heights->foot / step) + i) * step;
        const double sum = heights->log ? pow(10, tick) : tick, y = y_of(heights, sum);
        fprintf(stream,
                "<path d='M%d %.1fH%d' stroke='#ddd'/>"
                "<text x='%d' y='%.1f' text-anchor='end'>%.7g</text>\n",
                LEFT, y, RIGHT, LEFT - 6, y + 4, sum);
    }
    fprintf(stream, "<text transform='translate(18 %d) rotate(-90)' text-anchor='middle'>%s",
            (TOP + BOTTOM) / 2, by->of->weighted ? "sum of weights" : "count");
    if (by->size > 1)
        fprintf(stream, " in %lld bins", (long long)by->size);
    fprintf(stream, "%s</text>\n", heights->log ? " (log scale)" : "");
}

/* A colour's own, else one along a ramp from blue to orange. */
static cli_words colour_of(const cli_histogram *histogram, int64_t layer) {
    cli_words colour = cli_layer_name(histogram, layer);
    const double along = (double)layer / (double)gw_max(histogram->layers - 1, 1);
    if (strcmp(histogram->layer_axes, "S") != 0 || colour.text[0] == 'S')
        (void)snprintf(colour.text, sizeof colour.text, "rgb(%.0f,%.0f,%.0f)", 30 + 210 * along,
                       100 + 40 * along - 280 * along * (1 - along), 190 - 170 * along * along);
    return colour;
}

static void write_layer(FILE *stream, const grouping *by, const scale *heights, int64_t layer) {
    const int64_t layers = by->of->layers, every = gw_divide_up(layers, MOST_IN_LEGEND);
    const cli_words colour = colour_of(by->of, layer);
    fprintf(stream, "<path stroke='%s' fill='%s' fill-opacity='%.2f' d='M%d %d", colour.text,
            colour.text, layers <= 4 ? 0.4 / (double)layers : 0, LEFT, BOTTOM);
    for (int64_t group = 0; group < by->groups; group++)
        fprintf(stream, "V%.1fH%.1f", y_of(heights, sum_of(by, layer, group)),
                x_of(by, edge_of(by, group + 1)));
    fprintf(stream, "V%d'/>\n", BOTTOM);
    if (layers > 1 && layer % every == 0) {
        const int y = TOP + 10 + 20 * (int)(layer / every);
        fprintf(stream,
                "<path d='M%d %dh18' stroke='%s' stroke-width='3'/><text x='%d' y='%d'>%s</text>\n",
                RIGHT + 14, y, colour.text, RIGHT + 38, y + 4, cli_layer_name(by->of, layer).text);
    }
}

void cli_write_svg(FILE *stream, const void *data) {
    const cli_histogram *histogram = data;
    const grouping by = group_bins(histogram, SVG_STEPS);
    scale heights = {histogram->log, INFINITY, -INFINITY};
    for (int64_t i = 0; i < histogram->layers * by.groups; i++)
        scale_include(&heights, sum_of(&by, i / by.groups, i % by.groups));
    if (heights.head < heights.foot)
        scale_include(&heights, 1);
    fprintf(stream,
            "<svg xmlns='http://www.w3.org/2000/svg' width='%d' height='%d' viewBox='0 0 %d %d' "
            "font-family='sans-serif' font-size='13'>\n"
            "<rect width='100%%' height='100%%' fill='white'/>\n"
            "<text x='%d' y='26' font-size='16'>",
            SVG_WIDTH, SVG_HEIGHT, SVG_WIDTH, SVG_HEIGHT, LEFT);
    cli_write_escaped(stream, histogram->title, "<>&", escape);
    fputs("</text>\n", stream);
    write_count_axis(stream, &by, &heights);
    write_value_axis(stream, &by);
    for (int64_t layer = 0; layer < histogram->layers; layer++)
        write_layer(stream, &by, &heights, layer);
    fprintf(stream, "<path d='M%d %dV%dH%d' fill='none' stroke='black'/>\n</svg>\n", LEFT, TOP,
            BOTTOM, RIGHT);
}
