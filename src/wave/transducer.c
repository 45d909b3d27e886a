/* Transducers: from a surface to weights on cells. It is cut into patches, each of which is spread
 * as a point is, and their weights are merged by cell. So a step's cost follows the cells that a
 * surface touches, and no staircase appears. */
#include "wave/simulation.h"

#include <stdlib.h>

static const double PATCHES_PER_CELL = 2; /* along each direction of a surface */
static const double SHAPE_TOLERANCE = 1e-6;

/* Vectors have the caller's axes, and then zeros. */
typedef struct vector {
    double at[3];
} vector;

static vector vector_of(const double *values, int ndim) {
    return (vector){{values[0], values[1], ndim == 3 ? values[2] : 0}};
}

static vector moved(vector from, double times, vector by) {
    for (int i = 0; i < 3; i++)
        from.at[i] += times * by.at[i];
    return from;
}

static double length_of(vector v) {
    return sqrt(v.at[0] * v.at[0] + v.at[1] * v.at[1] + v.at[2] * v.at[2]);
}

static vector unit(vector v) {
    return moved((vector){{0}}, 1 / length_of(v), v);
}

static vector cross(vector a, vector b) {
    return (vector){{a.at[1] * b.at[2] - a.at[2] * b.at[1], a.at[2] * b.at[0] - a.at[0] * b.at[2],
                     a.at[0] * b.at[1] - a.at[1] * b.at[0]}};
}

typedef struct surface {
    int ndim;
    bool round;
    vector middle;
    vector side[2]; /* of a rectangle; of the others, unit vectors across the axis */
    /* A disc is a bowl without curvature. */
    vector axis;
    double curvature, half_arc; /* the second runs along the surface, from the middle to the rim */
} surface;

static surface surface_of(const gw_wave_places *places, int ndim, int64_t nth) {
    const gw_wave_transducer *given = &places->transducers[nth];
    surface made = {.ndim = ndim,
                    .round = given->kind != GW_WAVE_RECTANGLE,
                    .middle = vector_of(places->positions + nth * ndim, ndim),
                    .side = {vector_of(given->sides[0], ndim), vector_of(given->sides[1], ndim)}};
    if (!made.round)
        return made;
    const vector ahead = moved(vector_of(given->towards, ndim), -1, made.middle);
    made.axis = unit(ahead);
    const vector aside = fabs(made.axis.at[2]) < 0.9 ? (vector){{0, 0, 1}} : (vector){{1, 0, 0}};
    made.side[0] = unit(cross(made.axis, aside));
    made.side[1] = cross(made.axis, made.side[0]);
    made.half_arc = given->diameter / 2;
    if (given->kind == GW_WAVE_BOWL) {
        made.curvature = 1 / length_of(ahead);
        made.half_arc = asin(fmin(made.half_arc * made.curvature, 1)) / made.curvature;
    }
    return made;
}

/* The circle at `arc` along a round surface from its middle: its radius, and its centre. */
static double ring_at(const surface *shape, double arc, vector *centre) {
    const double k = shape->curvature;
    *centre = moved(shape->middle, k ? 2 * pow(sin(k * arc / 2), 2) / k : 0, shape->axis);
    return k ? sin(k * arc) / k : arc;
}

/* ---- Checks ---- */

static gw_status check_round(const char *name, const gw_wave_transducer *given, vector middle,
                             int ndim) {
    const bool bowl = given->kind == GW_WAVE_BOWL;
    const double distance = length_of(moved(vector_of(given->towards, ndim), -1, middle));
    if (!(given->diameter > 0 && isfinite(given->diameter)))
        return GW_FAIL(GW_ERROR_VALUE, "%s has a diameter of %g m; use a positive length", name,
                       given->diameter);
    if (!(distance > 0 && isfinite(distance)))
        return GW_FAIL(GW_ERROR_VALUE,
                       "%s has its %s %g m from its %s; use two finite points apart", name,
                       bowl ? "centre" : "point \"towards\"", distance, bowl ? "apex" : "middle");
    if (bowl && given->diameter > 2 * distance * (1 + SHAPE_TOLERANCE))
        return GW_FAIL(GW_ERROR_VALUE,
                       "%s has a diameter of %g m; a bowl whose centre is %g m from its apex may "
                       "have up to twice that",
                       name, given->diameter, distance);
    return GW_OK;
}

static gw_status check_sides(const char *name, const gw_wave_transducer *given, int ndim) {
    const vector side = vector_of(given->sides[0], ndim), other = vector_of(given->sides[1], ndim);
    const double size = ndim == 2 ? length_of(side) : length_of(cross(side, other));
    if (ndim == 2 && length_of(other) != 0)
        return GW_FAIL(GW_ERROR_VALUE, "%s has two sides; in 2D a rectangle is a segment, with one",
                       name);
    if (!(size > 0 && isfinite(size)))
        return GW_FAIL(GW_ERROR_VALUE, "%s has %s of %g; its sides must be finite, not 0%s", name,
                       ndim == 2 ? "a length" : "an area", size,
                       ndim == 2 ? "" : ", and not parallel");
    return GW_OK;
}

/* How far a surface reaches along one of the caller's axes, in the direction of `sign`. */
static double reach_of(const surface *shape, int axis, int sign) {
    if (!shape->round)
        return shape->middle.at[axis] +
               sign * (fabs(shape->side[0].at[axis]) + fabs(shape->side[1].at[axis])) / 2;
    /* A bowl bulges beyond its rim where it faces straight along the axis. */
    const double along = fmax(fmin(shape->axis.at[axis], 1), -1), k = shape->curvature;
    vector centre;
    const double radius = ring_at(
        shape, k ? fmin(acos(-sign * along) / k, shape->half_arc) : shape->half_arc, &centre);
    return centre.at[axis] + sign * radius * sqrt(1 - along * along);
}

gw_status gw_wave_bound_transducer(const gw_wave_simulation *wave, const char *name,
                                   const gw_wave_places *places, int64_t nth, double box[3][2]) {
    const gw_wave_transducer *given = &places->transducers[nth];
    const int ndim = wave->grid.ndim;
    if ((unsigned)given->kind > GW_WAVE_RECTANGLE)
        return GW_FAIL(GW_ERROR_VALUE, "%s is of kind %d; use a gw_wave_transducer_kind", name,
                       (int)given->kind);
    if (given->kind == GW_WAVE_POINT && places->emit)
        return GW_FAIL(GW_ERROR_VALUE,
                       "%s is a point among transducers, whose wavelets are in other units; fire "
                       "points and transducers apart, and add the results",
                       name);
    if (given->kind == GW_WAVE_POINT)
        return GW_OK;
    GW_TRY(given->kind == GW_WAVE_RECTANGLE
               ? check_sides(name, given, ndim)
               : check_round(name, given, vector_of(places->positions + nth * ndim, ndim), ndim));
    const surface shape = surface_of(places, ndim, nth);
    for (int i = 0; i < 2 * ndim; i++)
        box[i / 2][i % 2] = reach_of(&shape, i / 2, i % 2 ? 1 : -1);
    return GW_OK;
}

void gw_wave_size_transducer(const gw_wave_simulation *wave, const gw_wave_transducer *transducer,
                             double *terms, double *parts) {
    const gw_wave_grid *grid = &wave->grid;
    double cells = 1.5 * GW_WAVE_TAPS, planes = GW_WAVE_TAPS; /* a slanted surface is thicker */
    for (int i = 0; i < grid->ndim - 1; i++) {
        const double across = transducer->kind == GW_WAVE_POINT ? 0
                              : transducer->kind == GW_WAVE_RECTANGLE
                                  ? length_of(vector_of(transducer->sides[i], grid->ndim))
                                  : fabs(transducer->diameter);
        cells *= across / wave->unit + GW_WAVE_TAPS;
        planes += across / wave->spacing[GW_Z];
    }
    cells = fmin(cells, (double)grid->size[GW_Z] * grid->size[GW_Y] * grid->size[GW_X]);
    *terms += cells;
    *parts += fmin(planes, grid->size[GW_Z]) + cells / GW_WAVE_PART_TAPS;
}

/* ---- Patches ---- */

/* The cells of one row of the grid that a surface touches, and where their sums start. */
typedef struct span {
    int first, end;
    int64_t start;
} span;

/* A first pass over the patches, without `sums`, finds the spans; a second adds up the weights. */
typedef struct merger {
    const gw_wave_simulation *wave;
    int first_plane;
    int64_t rows;
    span *spans;
    double *sums, area;
} merger;

static void add_patch(merger *work, vector position, double area) {
    int first[3];
    const gw_wave_receiver point = gw_wave_locate(work->wave, position.at, first);
    const int count = point.taps[GW_X];
    work->area += work->sums ? area : 0;
    for (int z = 0; z < point.taps[GW_Z]; z++) {
        span *row = work->spans + first[GW_Y] +
                    (int64_t)(first[GW_Z] + z - work->first_plane) * work->wave->grid.size[GW_Y];
        for (int y = 0; y < point.taps[GW_Y]; y++, row++) {
            if (!work->sums) {
                row->first = row->end ? (int)gw_min(row->first, first[GW_X]) : first[GW_X];
                row->end = (int)gw_max(row->end, first[GW_X] + count);
                continue;
            }
            double *sums = work->sums + row->start + (first[GW_X] - row->first);
            const double weight = area * point.weight[GW_Z][z] * point.weight[GW_Y][y];
            for (int x = 0; x < count; x++)
                sums[x] += weight * point.weight[GW_X][x];
        }
    }
}

/* The tolerance keeps a whole number of cells from depending on how a length was rounded. */
static int64_t patches_along(const merger *work, double length) {
    const int64_t least =
        (int64_t)ceil(PATCHES_PER_CELL * length / work->wave->unit - SHAPE_TOLERANCE);
    return length > 0 ? gw_round_up(gw_max(least, 1), 2) : 1;
}

/* Where the ith patch lies, from 0 to 1. Pairs take the points of the Gauss-Legendre rule: evenly
 * spaced ones are 2.6% off for a wave of 4 cells that runs along the surface. */
static double place_of(int64_t i, int64_t count) {
    const double aside = (i % 2 ? 1 : -1) / sqrt(3);
    return count > 1 ? ((double)(i | 1) + aside) / (double)count : 0.5;
}

static void cut_rectangle(merger *work, const surface *shape) {
    const int64_t along = patches_along(work, length_of(shape->side[0]));
    const int64_t across = patches_along(work, length_of(shape->side[1]));
    const double area =
        length_of(shape->ndim == 2 ? shape->side[0] : cross(shape->side[0], shape->side[1]));
    for (int64_t i = 0; i < along; i++) {
        const vector line = moved(shape->middle, place_of(i, along) - 0.5, shape->side[0]);
        for (int64_t j = 0; j < across; j++)
            add_patch(work, moved(line, place_of(j, across) - 0.5, shape->side[1]),
                      area / (double)(along * across));
    }
}

/* In rings. In 2D a ring is two patches; in 3D it has a multiple of four, which
 * keeps the grid's symmetry. */
static void cut_round(merger *work, const surface *shape) {
    const int64_t rings = patches_along(work, shape->half_arc);
    const double width = shape->half_arc / (double)rings;
    for (int64_t i = 0; i < rings; i++) {
        vector centre;
        const double radius = ring_at(shape, place_of(i, rings) * shape->half_arc, &centre);
        const int64_t count =
            shape->ndim == 2 ? 2 : gw_round_up(patches_along(work, 2 * M_PI * radius), 4);
        const double area = (shape->ndim == 2 ? 2 : 2 * M_PI * radius) * width;
        for (int64_t j = 0; j < count; j++) {
            const double angle = 2 * M_PI * (double)j / (double)count;
            add_patch(work,
                      moved(moved(centre, radius * cos(angle), shape->side[0]), radius * sin(angle),
                            shape->side[1]),
                      area / (double)count);
        }
    }
}

static gw_status merge(merger *work, const surface *shape, gw_wave_terms *list) {
    void (*const cut)(merger *, const surface *) = shape->round ? cut_round : cut_rectangle;
    int64_t cells = 0, touched = 0;
    work->spans = calloc(work->rows + 1, sizeof *work->spans);
    if (!work->spans)
        return GW_FAIL(GW_ERROR_MEMORY, "out of memory for a transducer's cells");
    cut(work, shape);
    for (int64_t row = 0; row < work->rows; row++) {
        work->spans[row].start = cells;
        cells += work->spans[row].end - work->spans[row].first;
    }
    work->sums = calloc(cells + 1, sizeof *work->sums);
    if (!work->sums)
        return GW_FAIL(GW_ERROR_MEMORY, "out of memory for a transducer's cells");
    cut(work, shape);
    for (int64_t i = 0; i < cells; i++)
        touched += work->sums[i] != 0;
    return gw_wave_reserve_terms(list, touched);
}

/* A patch injects (2 / c) dp/dt times its area, and c is its Courant number times unit / step. */
gw_status gw_wave_list_surface(const gw_wave_simulation *wave, const gw_wave_places *places,
                               int64_t nth, int64_t wavelet, double scale, gw_wave_terms *list) {
    const gw_wave_grid *grid = &wave->grid;
    const surface shape = surface_of(places, grid->ndim, nth);
    const int height = grid->size[GW_Y];
    merger work = {.wave = wave,
                   .first_plane = places->planes[0],
                   .rows = (int64_t)(places->planes[1] - places->planes[0]) * height};
    const gw_status status = merge(&work, &shape, list);
    if (status == GW_OK)
        scale *= places->emit ? 2 / (wave->unit * (double)wave->ratio) : 1 / work.area;
    for (int64_t row = 0; status == GW_OK && row < work.rows; row++) {
        const span own = work.spans[row];
        const int64_t cell = gw_wave_cell(grid, work.first_plane + row / height, row % height, 0);
        for (int x = own.first; x < own.end; x++) {
            const double sum = work.sums[own.start + x - own.first];
            if (sum != 0)
                list->terms[list->count++] = (gw_wave_term){cell + x, wavelet, sum * scale};
        }
    }
    free(work.spans);
    free(work.sums);
    return status;
}
