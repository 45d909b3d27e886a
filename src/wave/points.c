/* Sources and receivers: from positions in metres to weights on cells. Between nodes, a point is a
 * Kaiser-windowed sinc along each axis. Its taps follow from indices in the whole grid alone. */
#include "wave/simulation.h"

#include <stdio.h>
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

static bool is_on_node(double index) {
    return fabs(index - round(index)) < ON_NODE;
}

/* Sets the weights along one axis for a point at node `index`; returns the first tap's node. */
static int spread(const gw_wave_grid *grid, int axis, double index, gw_wave_receiver *point) {
    if (is_on_node(index)) {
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

/* In cells from the grid's first node. */
static double index_of(const gw_wave_simulation *wave, int axis, double position) {
    const double index = (position - wave->origin[axis]) / wave->spacing[axis];
    return wave->grid.layer[axis][0] + fmin(fmax(index, 0), wave->grid.model[axis] - 1);
}

static gw_status check_coordinate(const gw_wave_simulation *wave, const char *name,
                                  const char *verb, int given, double position) {
    const int ndim = wave->grid.ndim, axis = gw_wave_axis(ndim, given);
    const double low = wave->origin[axis];
    const double high = low + (wave->grid.model[axis] - 1) * wave->spacing[axis];
    const double slack = EDGE_TOLERANCE * fmax(fabs(low), fabs(high));
    if (position >= low - slack && position <= high + slack)
        return GW_OK;
    return GW_FAIL(GW_ERROR_VALUE,
                   "%s %s %c = %.9g m, outside the model, where %c runs from %.9g to %.9g m; "
                   "positions are %s",
                   name, verb, "zyx"[axis], position, "zyx"[axis], low, high,
                   ndim == 2 ? "(z, x)" : "(z, y, x)");
}

/* Sets `depths` to the least and greatest z that the nth place reaches. */
static gw_status check_place(const gw_wave_simulation *wave, const char *name,
                             const gw_wave_places *places, int64_t nth, double depths[2]) {
    const int ndim = wave->grid.ndim;
    double box[3][2] = {{0}};
    for (int axis = 0; axis < ndim; axis++) {
        box[axis][0] = box[axis][1] = places->positions[nth * ndim + axis];
        GW_TRY(check_coordinate(wave, name, "has", axis, box[axis][0]));
    }
    if (places->transducers)
        GW_TRY(gw_wave_bound_transducer(wave, name, places, nth, box));
    for (int i = 0; places->transducers && i < 2 * ndim; i++)
        GW_TRY(
            check_coordinate(wave, name, "is a transducer that reaches", i / 2, box[i / 2][i % 2]));
    memcpy(depths, box[0], sizeof box[0]);
    return GW_OK;
}

gw_status gw_wave_check_places(const gw_wave_simulation *wave, const char *name,
                               const gw_wave_extent *extent, gw_wave_places *places) {
    const long long each = places->count, count = each * (places->own ? extent->shots : 1);
    int64_t top = wave->grid.size[GW_Z], end = 0;
    for (long long nth = 0; nth < count; nth++) {
        double depths[2];
        if (check_place(wave, name, places, nth, depths) != GW_OK) { /* again, by its own name */
            char element[80];
            if (places->own && extent->batched)
                (void)snprintf(element, sizeof element, "%s[%lld, %lld]", name, nth / each,
                               nth % each);
            else
                (void)snprintf(element, sizeof element, "%s[%lld]", name, nth);
            return check_place(wave, element, places, nth, depths);
        }
        const double first = index_of(wave, GW_Z, depths[0]),
                     last = index_of(wave, GW_Z, depths[1]);
        const int spread = is_on_node(first) && !places->transducers ? 0 : GW_WAVE_TAPS / 2;
        top = gw_min(top, llround(first) - spread);
        end = gw_max(end, llround(last) + spread + 1);
    }
    places->planes[1] = (int)gw_min(end, wave->grid.size[GW_Z]);
    places->planes[0] = (int)gw_clamp(top, 0, places->planes[1]);
    return GW_OK;
}

gw_wave_receiver gw_wave_locate(const gw_wave_simulation *wave, const double *position,
                                int first[3]) {
    const gw_wave_grid *grid = &wave->grid;
    gw_wave_receiver point = {.taps[GW_Y] = grid->ndim == 2, .weight[GW_Y][0] = grid->ndim == 2};
    first[GW_Y] = 0;
    for (int given = 0; given < grid->ndim; given++) {
        const int axis = gw_wave_axis(grid->ndim, given);
        first[axis] = spread(grid, axis, index_of(wave, axis, position[given]), &point);
    }
    point.cell = gw_wave_cell(grid, first[GW_Z], first[GW_Y], first[GW_X]);
    return point;
}

static gw_wave_receiver locate(const gw_wave_simulation *wave, const gw_wave_places *places,
                               int64_t nth) {
    int first[3] = {0};
    return gw_wave_locate(wave, places->positions + nth * wave->grid.ndim, first);
}

static int64_t first_place(const gw_wave_places *places, gw_wave_group group) {
    return places->own ? group.first * places->count : 0;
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

gw_status gw_wave_place_receivers(const gw_wave_simulation *wave, gw_job *job,
                                  const gw_wave_places *places, gw_wave_group group,
                                  gw_wave_loaded *shot) {
    if (places->transducers)
        return gw_wave_place_parts(wave, job, places, group, shot);
    const int64_t count = places->count * (places->own ? group.count : 1);
    gw_wave_receiver *table = calloc(count + 1, sizeof *table);
    if (!table)
        return GW_FAIL(GW_ERROR_MEMORY, "out of memory for %lld receivers", (long long)count);
    shot->receivers_deaf = count > 0;
    shot->points.on_nodes = true;
    for (int64_t i = 0; i < count; i++) {
        table[i] = locate(wave, places, first_place(places, group) + i);
        shot->receivers_deaf &= is_on_free_face(&table[i]);
        shot->points.on_nodes &= table[i].taps[GW_X] == 1;
        if (!owns(&wave->grid, &table[i]))
            table[i] = (gw_wave_receiver){0};
    }
    const gw_status status =
        gw_buffer_fill(job, &shot->receiver, table, count * (int64_t)sizeof *table);
    free(table);
    shot->points.receivers = places->count;
    shot->points.receivers_apart = places->own ? places->count : 0;
    shot->points.record_pitch = group.count * places->count;
    shot->points.receiver = shot->receiver.data;
    shot->points.first_tap = NULL;
    memcpy(shot->points.heard, places->planes, sizeof places->planes);
    return status;
}

/* ---- Sources ---- */

/* One over a cell's volume, less the 1 / unit^2 that the factor holds. */
double gw_wave_delta(const gw_wave_simulation *wave) {
    const double flat = wave->unit / wave->spacing[GW_Z] * wave->unit / wave->spacing[GW_X];
    return wave->grid.ndim == 3 ? flat / wave->spacing[GW_Y] : flat;
}

gw_status gw_wave_reserve_terms(gw_wave_terms *list, int64_t more) {
    if (list->terms && list->count + more <= list->room)
        return GW_OK;
    const int64_t room = gw_max(list->count + more + 1, 2 * list->room);
    gw_wave_term *grown = realloc(list->terms, room * sizeof *grown);
    if (!grown)
        return GW_FAIL(GW_ERROR_MEMORY, "out of memory for %lld cells of sources or receivers",
                       (long long)room);
    *list = (gw_wave_terms){grown, list->count, room};
    return GW_OK;
}

gw_status gw_wave_list_terms(const gw_wave_simulation *wave, const gw_wave_places *places,
                             int64_t nth, int64_t wavelet, double scale, gw_wave_terms *list) {
    if (places->transducers && places->transducers[nth].kind != GW_WAVE_POINT)
        return gw_wave_list_surface(wave, places, nth, wavelet, scale, list);
    const gw_wave_receiver point = locate(wave, places, nth);
    GW_TRY(gw_wave_reserve_terms(list, point.taps[GW_Z] * point.taps[GW_Y] * point.taps[GW_X]));
    for (int z = 0; z < point.taps[GW_Z]; z++) {
        for (int y = 0; y < point.taps[GW_Y]; y++) {
            for (int x = 0; x < point.taps[GW_X]; x++) {
                const double weight =
                    point.weight[GW_Z][z] * point.weight[GW_Y][y] * point.weight[GW_X][x];
                if (weight != 0)
                    list->terms[list->count++] = (gw_wave_term){
                        point.cell + gw_wave_cell(&wave->grid, z, y, x), wavelet, weight * scale};
            }
        }
    }
    return GW_OK;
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

/* The terms of the shots that have their own, on the host. */
typedef struct term_tables {
    int64_t count;
    gw_wave_terms list;
    int64_t *ends;       /* 0, then the end of each table's terms */
    int64_t *first_term; /* [count][cells + 1] */
    int64_t cells;       /* the most of any table */
} term_tables;

/* Finds the first term of each of a table's cells, unless `first_term` is NULL, and counts them. */
static int64_t find_cells(const term_tables *tables, int64_t table, int64_t *first_term) {
    const gw_wave_term *terms = tables->list.terms;
    int64_t cells = 0;
    for (int64_t i = tables->ends[table]; i < tables->ends[table + 1]; i++) {
        if (i > tables->ends[table] && terms[i].cell == terms[i - 1].cell)
            continue;
        if (first_term)
            first_term[cells] = i;
        cells++;
    }
    for (int64_t nth = cells; first_term && nth <= tables->cells; nth++)
        first_term[nth] = tables->ends[table + 1];
    return cells;
}

static gw_status tabulate(const gw_wave_simulation *wave, const gw_wave_places *places,
                          gw_wave_group group, bool one_wavelet, double weight,
                          term_tables *tables) {
    gw_wave_terms *list = &tables->list;
    tables->ends = calloc(tables->count + 1, sizeof *tables->ends);
    if (!tables->ends)
        return GW_FAIL(GW_ERROR_MEMORY, "out of memory for %lld sources", (long long)places->count);
    for (int64_t table = 0; table < tables->count; table++) {
        const int64_t first = first_place(places, group) + table * places->count;
        const int64_t start = list->count;
        for (int64_t i = 0; i < places->count; i++)
            GW_TRY(gw_wave_list_terms(wave, places, first + i, one_wavelet ? 0 : i, weight, list));
        if (places->count > 1)
            qsort(list->terms + start, list->count - start, sizeof *list->terms, compare_terms);
        tables->ends[table + 1] = list->count;
        tables->cells = gw_max(tables->cells, find_cells(tables, table, NULL));
    }
    tables->first_term = calloc(tables->count * (tables->cells + 1) + 1, sizeof(int64_t));
    if (!tables->first_term)
        return GW_FAIL(GW_ERROR_MEMORY, "out of memory for %lld sources", (long long)places->count);
    for (int64_t table = 0; table < tables->count; table++)
        find_cells(tables, table, tables->first_term + table * (tables->cells + 1));
    return GW_OK;
}

static gw_status load_terms(const gw_wave_simulation *wave, const gw_job *job,
                            const term_tables *tables, gw_wave_loaded *shot) {
    for (int64_t band = 0, nth = 0; band <= GW_WAVE_BANDS && wave->team; band++) {
        const int64_t start = gw_wave_band_start(wave, (int)band) * wave->grid.plane;
        while (nth < tables->cells && tables->list.terms[tables->first_term[nth]].cell < start)
            nth++;
        shot->band_cells[band] = nth;
    }
    GW_TRY(gw_buffer_fill(job, &shot->terms, tables->list.terms,
                          tables->list.count * (int64_t)sizeof(gw_wave_term)));
    GW_TRY(gw_buffer_fill(job, &shot->first_term, tables->first_term,
                          tables->count * (tables->cells + 1) * (int64_t)sizeof(int64_t)));
    shot->points.cells = tables->cells;
    shot->points.cells_apart = tables->count > 1 ? tables->cells + 1 : 0;
    shot->points.terms = shot->terms.data;
    shot->points.first_term = shot->first_term.data;
    return GW_OK;
}

double gw_wave_feed_cells(const gw_wave_simulation *wave, const gw_wave_extent *extent,
                          const gw_wave_places *places) {
    if (wave->device.kind != GW_DEVICE_CUDA ||
        !(extent->batched || wave->for_gradients || wave->on_chip))
        return 0;
    return 2.0 * (places->planes[1] - places->planes[0]) * (double)wave->grid.plane;
}

static gw_status clear_feed(const gw_wave_simulation *wave, gw_job *job,
                            const gw_wave_places *places, gw_wave_loaded *shot) {
    const int64_t cells = (int64_t)gw_wave_feed_cells(wave, &shot->extent, places);
    if (cells == 0)
        return GW_OK;
    GW_TRY(gw_buffer_reserve(job, &shot->feed, wave->group, cells * gw_wave_cell_bytes(wave)));
    memcpy(shot->points.fed, places->planes, sizeof places->planes);
    shot->points.feed = shot->feed.data;
    return wave->backend->zero(job, shot->feed.data, shot->feed.bytes);
}

gw_status gw_wave_place_sources(const gw_wave_simulation *wave, gw_job *job,
                                const gw_wave_places *places, gw_wave_group group, bool one_wavelet,
                                double weight, gw_wave_loaded *shot) {
    term_tables tables = {.count = places->own ? group.count : 1};
    gw_status status = tabulate(wave, places, group, one_wavelet, weight, &tables);
    shot->sources_silent = tables.count * places->count > 0 && tables.cells == 0;
    if (status == GW_OK)
        status = load_terms(wave, job, &tables, shot);
    for (int64_t i = 0; status == GW_OK && places->emit && i < tables.count; i++) {
        const gw_wave_coupling own = {(gw_wave_term *)shot->terms.data + tables.ends[i],
                                      tables.ends[i + 1] - tables.ends[i], i};
        status = wave->backend->couple(job, &wave->grid, &own);
    }
    free(tables.list.terms);
    free(tables.first_term);
    free(tables.ends);
    return status == GW_OK ? clear_feed(wave, job, places, shot) : status;
}
