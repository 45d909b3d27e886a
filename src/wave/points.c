/* Sources and receivers: from positions in metres to weights on cells. Between nodes, a point is a
 * Kaiser-windowed sinc along each axis. Its taps follow from indices in the whole grid alone. */
#include "wave/simulation.h"

#include <stdlib.h>

/* For a half-width of 4 cells, from Hicks, "Arbitrary source and receiver positioning in
 * finite-difference schemes using Kaiser windowed sinc functions", Geophysics 67 (2002). */
static const double KAISER_B = 6.31;
/* In cells. A position this near a node takes one tap instead of eight. */
static const double ON_NODE = 1e-9;
/* The share of a coordinate's size that it may lie outside, as after rounding to float32. */
static const double EDGE_TOLERANCE = 2e-7;

static double bessel_i0(double x) {
    double sum = 1, term = 1;
    for (int k = 1; term > sum * DBL_EPSILON; k++) {
        term *= x * x / (4.0 * k * k);
        sum += term;
    }
    return sum;
}

/* For 0 < |distance| < GW_WAVE_TAPS / 2. */
static double windowed_sinc(double distance) {
    const double u = 2 * distance / GW_WAVE_TAPS;
    return sin(M_PI * distance) / (M_PI * distance) * bessel_i0(KAISER_B * sqrt(1 - u * u)) /
           bessel_i0(KAISER_B);
}

/* Brings a tap beyond a pressure-free face back inside, negated. */
static void fold(const gw_wave_grid *grid, int axis, int *node, double *weight) {
    const int last = grid->size[axis] - 1;
    while ((*node < 0 && gw_wave_is_free(grid, axis, 0)) ||
           (*node > last && gw_wave_is_free(grid, axis, 1))) {
        *node = *node < 0 ? -*node : 2 * last - *node;
        *weight = -*weight;
    }
}

/* Sets the weights along one axis for a point at node `index`; returns the first tap's node. */
static int spread(const gw_wave_grid *grid, int axis, double index, gw_wave_receiver *point) {
    if (fabs(index - round(index)) < ON_NODE) {
        point->taps[axis] = 1;
        point->weight[axis][0] = !gw_wave_on_free_face(grid, axis, (int)round(index));
        return (int)round(index);
    }
    const int start = (int)floor(index) - GW_WAVE_TAPS / 2 + 1, first = (int)gw_max(start, 0);
    point->taps[axis] = (int)gw_min(start + GW_WAVE_TAPS, grid->size[axis]) - first;
    for (int tap = start; tap < start + GW_WAVE_TAPS; tap++) {
        int node = tap;
        double weight = windowed_sinc(tap - index);
        fold(grid, axis, &node, &weight);
        if (node >= first && node < first + point->taps[axis] &&
            !gw_wave_on_free_face(grid, axis, node))
            point->weight[axis][node - first] += weight;
    }
    return first;
}

static gw_status locate(const gw_wave_simulation *wave, const char *name, const double *positions,
                        int64_t nth, gw_wave_receiver *point) {
    const gw_wave_grid *grid = &wave->grid;
    int first[3] = {0};
    *point = (gw_wave_receiver){.taps[GW_Y] = grid->ndim == 2, .weight[GW_Y][0] = grid->ndim == 2};
    for (int given = 0; given < grid->ndim; given++) {
        const int axis = gw_wave_axis(grid->ndim, given), last = grid->model[axis] - 1;
        const double position = positions[nth * grid->ndim + given];
        const double low = wave->origin[axis], high = low + last * wave->spacing[axis];
        const double slack = EDGE_TOLERANCE * fmax(fabs(low), fabs(high));
        if (!(position >= low - slack && position <= high + slack))
            return GW_FAIL(GW_ERROR_VALUE,
                           "%s[%lld] has %c = %.9g m, outside the model, where %c runs from %.9g "
                           "to %.9g m; positions are %s",
                           name, (long long)nth, "zyx"[axis], position, "zyx"[axis], low, high,
                           grid -> ndim == 2 ? "(z, x)" : "(z, y, x)");
        const double index = fmin(fmax((position - low) / wave->spacing[axis], 0), last);
        first[axis] = spread(grid, axis, grid->layer[axis][0] + index, point);
    }
    point->cell = gw_wave_cell(grid, first[GW_Z], first[GW_Y], first[GW_X]);
    return GW_OK;
}

/* ---- Receivers ---- */

static bool is_on_free_face(const gw_wave_receiver *point) {
    for (int axis = 0; axis < 3; axis++)
        if (point->taps[axis] == 1 && point->weight[axis][0] == 0)
            return true;
    return false;
}

/* Its middle tap decides, so that the others lie within the owner's halo. */
static bool owns(const gw_wave_grid *grid, const gw_wave_receiver *point) {
    const int64_t plane = point->cell / grid->plane + (point->taps[GW_Z] - 1) / 2;
    return plane >= grid->owned[0] && plane < grid->owned[1];
}

gw_status gw_wave_place_receivers(const gw_wave_simulation *wave, const gw_job *job,
                                  const double *positions, gw_wave_loaded *shot) {
    const int64_t count = shot->extent.receivers;
    gw_wave_receiver *table = calloc(count + 1, sizeof *table);
    if (!table)
        return GW_FAIL(GW_ERROR_MEMORY, "out of memory for %lld receivers", (long long)count);
    gw_status status = GW_OK;
    shot->receivers_deaf = count > 0;
    for (int64_t i = 0; i < count && status == GW_OK; i++) {
        status = locate(wave, "receivers", positions, i, &table[i]);
        shot->receivers_deaf &= is_on_free_face(&table[i]);
        if (status == GW_OK && !owns(&wave->grid, &table[i]))
            table[i] = (gw_wave_receiver){0};
    }
    if (status == GW_OK)
        status = gw_buffer_fill(job, &shot->receiver, table, count * (int64_t)sizeof *table);
    free(table);
    shot->points.receivers = count;
    shot->points.receiver = shot->receiver.data;
    return status;
}

/* ---- Sources ---- */

/* Appends the point's taps that are not zero. */
static gw_wave_term *list_terms(const gw_wave_simulation *wave, const gw_wave_receiver *point,
                                int64_t wavelet, gw_wave_term *term) {
    /* A delta is one over a cell's volume, and the factor holds 1 / unit^2. */
    double scale = wave->unit / wave->spacing[GW_Z] * wave->unit / wave->spacing[GW_X];
    if (wave->grid.ndim == 3)
        scale /= wave->spacing[GW_Y];
    for (int z = 0; z < point->taps[GW_Z]; z++) {
        for (int y = 0; y < point->taps[GW_Y]; y++) {
            for (int x = 0; x < point->taps[GW_X]; x++) {
                const double weight =
                    point->weight[GW_Z][z] * point->weight[GW_Y][y] * point->weight[GW_X][x];
                if (weight != 0)
                    *term++ = (gw_wave_term){point->cell + gw_wave_cell(&wave->grid, z, y, x),
                                             wavelet, weight * scale};
            }
        }
    }
    return term;
}

/* A total order, so that a cell's sum does not depend on how qsort() treats ties. */
static int compare_terms(const void *left, const void *right) {
    const gw_wave_term *a = left, *b = right;
    if (a->cell != b->cell)
        return a->cell < b->cell ? -1 : 1;
    if (a->wavelet != b->wavelet)
        return a->wavelet < b->wavelet ? -1 : 1;
    return (a->weight > b->weight) - (a->weight < b->weight);
}

static gw_status tabulate_sources(const gw_wave_simulation *wave, const gw_job *job,
                                  const double *positions, gw_wave_term *terms, int64_t *first_term,
                                  gw_wave_loaded *shot) {
    gw_wave_term *end = terms;
    for (int64_t i = 0; i < shot->extent.sources; i++) {
        gw_wave_receiver point;
        GW_TRY(locate(wave, "sources", positions, i, &point));
        end = list_terms(wave, &point, shot->extent.wavelets == 1 ? 0 : i, end);
    }
    const int64_t count = end - terms;
    int64_t cells = 0;
    qsort(terms, count, sizeof *terms, compare_terms);
    for (int64_t i = 0; i < count; i++)
        if (i == 0 || terms[i].cell != terms[i - 1].cell)
            first_term[cells++] = i;
    first_term[cells] = count;
    for (int64_t band = 0, nth = 0; band <= GW_WAVE_BANDS; band++) {
        const int64_t start = gw_wave_band_start(wave, (int)band) * wave->grid.plane;
        while (nth < cells && terms[first_term[nth]].cell < start)
            nth++;
        shot->band_cells[band] = nth;
    }
    GW_TRY(gw_buffer_fill(job, &shot->terms, terms, count * (int64_t)sizeof *terms));
    GW_TRY(gw_buffer_fill(job, &shot->first_term, first_term,
                          (cells + 1) * (int64_t)sizeof *first_term));
    shot->sources_silent = shot->extent.sources > 0 && count == 0;
    shot->points.cells = cells;
    shot->points.terms = shot->terms.data;
    shot->points.first_term = shot->first_term.data;
    return GW_OK;
}

gw_status gw_wave_place_sources(const gw_wave_simulation *wave, const gw_job *job,
                                const double *positions, gw_wave_loaded *shot) {
    const size_t most = shot->extent.sources * (size_t)pow(GW_WAVE_TAPS, wave->grid.ndim) + 1;
    gw_wave_term *terms = calloc(most, sizeof *terms);
    int64_t *first_term = calloc(most, sizeof *first_term);
    const gw_status status = terms && first_term
                                 ? tabulate_sources(wave, job, positions, terms, first_term, shot)
                                 : GW_FAIL(GW_ERROR_MEMORY, "out of memory for %lld sources",
                                           (long long)shot->extent.sources);
    free(terms);
    free(first_term);
    return status;
}
