/* A PSF from the picture of a bead. The bead is sought in a smoothed copy, free of hot pixels and
 * bright edge columns, which also stands in for the cells that noise would swamp. */
#include "base/view.h"
#include "gridwave/psf.h"
#include "gridwave/rank.h"
#include "gridwave/regions.h"
#include "gridwave/sample.h"
#include "gridwave/smooth.h"
#include "psf/kernel.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* In deviations of the noise: a bead's least height, and where its signal ends. */
static const double DETECTED = 10, FAINT = 3;

/* Without noise the signal ends at this share of the peak. */
static const double FAINTEST = 1e-4;

/* Shares of the peak at which a second bead is sought. At all but the last, a spot above or below
 * the first is one of its lobes. */
static const double LEVELS[] = {0.1, 0.35, 0.7};

/* The share of the way from the centre to the rim that is not tapered. */
static const double FLAT = 0.75;

/* The deviation of normal noise over its median absolute deviation. */
static const double DEVIATIONS_PER_MAD = 1.4826;

static const gw_device HOST = {GW_DEVICE_CPU, 0};

/* The views are dense (z, y, x) arrays on the host. */
typedef struct bead {
    gw_context *context;
    const gw_call *call;
    int ndim;                /* of the caller's array */
    gw_view raw, smooth;     /* float32 */
    gw_view scratch, labels; /* float32 and int32 */
    gw_view table;           /* the measures of the regions */
    int64_t cells, peak;     /* `peak` is the brightest cell of `smooth` */
    double height, raw_noise, noise;
} bead;

/* The regions of `smooth` above a level. `own` is the row of the one that holds the peak. */
typedef struct spots {
    int64_t count, own;
    const double *height;
    const double (*centre)[3], (*box)[3][2];
} spots;

/* ---- The offset and the noise ---- */

static int compare(const void *a, const void *b) {
    return (*(const float *)a > *(const float *)b) - (*(const float *)a < *(const float *)b);
}

static double median_of(float *values, int64_t count) {
    qsort(values, count, sizeof *values, compare);
    return count ? values[count / 2] : 0;
}

/* Gathers the finite cells in the outer eighth of a plane, where a bead has the least light. */
static int64_t gather_frame(const gw_view *view, int64_t z, float *frame) {
    const int64_t height = view->shape[1], width = view->shape[2];
    const int64_t top = gw_divide_up(height, 8), left = gw_divide_up(width, 8);
    const float *plane = (const float *)view->data + z * height * width;
    int64_t count = 0;
    for (int64_t y = 0; y < height; y++)
        for (int64_t x = 0; x < width; x++)
            if ((y < top || y >= height - top || x < left || x >= width - left) &&
                isfinite(plane[y * width + x]))
                frame[count++] = plane[y * width + x];
    return count;
}

/* Each plane has its own, as a camera's drifts. Non-finite cells become 0. */
static void remove_offsets(const bead *work) {
    const int64_t area = work->raw.shape[1] * work->raw.shape[2];
    for (int64_t z = 0; z < work->raw.shape[0]; z++) {
        float *plane = (float *)work->raw.data + z * area, *frame = work->scratch.data;
        const float offset = (float)median_of(frame, gather_frame(&work->raw, z, frame));
        for (int64_t i = 0; i < area; i++)
            plane[i] = isfinite(plane[i] - offset) ? plane[i] - offset : 0;
    }
}

static double noise_of(const bead *work, const gw_view *view) {
    float *frames = work->scratch.data;
    int64_t count = 0;
    const int64_t step = gw_divide_up(view->shape[0], 8); /* a few planes tell enough */
    for (int64_t z = step / 2; z < view->shape[0]; z += step)
        count += gather_frame(view, z, frames + count);
    for (int64_t i = 0; i < count; i++)
        frames[i] = fabsf(frames[i]);
    return DEVIATIONS_PER_MAD * median_of(frames, count);
}

static gw_status smooth(bead *work) {
    const gw_rank_options mirrored = {.size = sizeof mirrored,
                                      .boundary = {GW_BOUNDARY_REFLECT101}};
    const gw_convolve_options blur = {.size = sizeof blur, .boundary = {GW_BOUNDARY_REFLECT101}};
    GW_TRY(gw_rank_filter(work->context, &work->raw, GW_RANK_MEDIAN,
                          &(gw_window){.ndim = 2, .size = {3, 3}}, 0, &work->scratch, &mirrored,
                          work->call));
    GW_TRY(gw_gaussian(work->context, &work->scratch, 3, (const double[]){1, 1, 1}, NULL, 4,
                       &work->smooth, &blur, work->call));
    const float *values = work->smooth.data;
    for (int64_t i = 0; i < work->cells; i++)
        work->peak = values[i] > values[work->peak] ? i : work->peak;
    work->height = values[work->peak];
    work->raw_noise = noise_of(work, &work->raw);
    work->noise = noise_of(work, &work->smooth);
    if (!(work->height > DETECTED * work->noise))
        return GW_FAIL(GW_ERROR_VALUE,
                       "the bead's picture has no bead: its brightest spot is %.3g above the "
                       "offset, and the noise is %.3g",
                       work->height, work->raw_noise);
    return GW_OK;
}

/* ---- Finding the bead ---- */

/* Leaves each cell's excess over the level in `scratch`. */
static gw_status find_spots(bead *work, double level, spots *found) {
    const gw_regions_options touching = {.size = sizeof touching, .connectivity = 3};
    const float *values = work->smooth.data;
    float *excess = work->scratch.data;
    int64_t count;
    for (int64_t i = 0; i < work->cells; i++)
        excess[i] = fmaxf(values[i] - (float)level, 0);
    GW_TRY(gw_label(work->context, &work->scratch, &work->labels, &count, &touching, work->call));
    gw_view_free(&work->table);
    GW_TRY(gw_view_allocate(HOST, GW_FLOAT64, 2, (int64_t[]){1 + 3 + 6, count}, &work->table));
    double *table = work->table.data;
    const int64_t shape[] = {count, 3, 2};
    const gw_view height = gw_view_dense(table, GW_FLOAT64, 1, shape),
                  centre = gw_view_dense(table + count, GW_FLOAT64, 2, shape),
                  box = gw_view_dense(table + 4 * count, GW_FLOAT64, 3, shape);
    const gw_measures wanted = {
        .size = sizeof wanted, .max = &height, .centroid = &centre, .box = &box};
    *found = (spots){count, ((int32_t *)work->labels.data)[work->peak] - 1, height.data,
                     centre.data, box.data};
    return gw_measure(work->context, &work->labels, &work->smooth, count, &wanted, work->call);
}

static gw_text place_text(const bead *work, const double at[3]) {
    const int64_t cell[] = {llround(at[0]), llround(at[1]), llround(at[2])};
    return gw_shape_text(work->ndim, cell + 3 - work->ndim);
}

static bool is_in_line(const spots *found, int64_t spot) {
    bool inside = true;
    for (int axis = 1; axis < 3; axis++)
        inside &= found->centre[spot][axis] >= found->box[found->own][axis][0] &&
                  found->centre[spot][axis] < found->box[found->own][axis][1];
    return inside;
}

static gw_status check_alone(bead *work) {
    for (int i = 0; i < GW_COUNT_OF(LEVELS); i++) {
        const double level = fmax(LEVELS[i] * work->height, FAINT * work->noise);
        const double least = fmax(1.1 * level, level + DETECTED / 2 * work->noise);
        spots found;
        GW_TRY(find_spots(work, level, &found));
        for (int64_t spot = 0; spot < found.count; spot++)
            if (spot != found.own && found.height[spot] > least &&
                (i == GW_COUNT_OF(LEVELS) - 1 || !is_in_line(&found, spot)))
                return GW_FAIL(GW_ERROR_VALUE,
                               "the bead's picture has several beads, at %s and at %s; crop it "
                               "to one",
                               place_text(work, found.centre[found.own]).text,
                               place_text(work, found.centre[spot]).text);
    }
    return GW_OK;
}

/* The centre of the light above half the peak. */
static gw_status find_centre(bead *work, double centre[3]) {
    const int64_t *shape = work->raw.shape;
    const float *excess = work->scratch.data;
    double total = 0;
    spots found;
    GW_TRY(find_spots(work, work->height / 2, &found));
    for (int axis = 0; axis < 3; axis++)
        if ((axis > 0 || shape[0] > 1) && (found.box[found.own][axis][0] == 0 ||
                                           found.box[found.own][axis][1] == (double)shape[axis]))
            return GW_FAIL(GW_ERROR_VALUE,
                           "the bead's picture has no whole bead: the brightest spot, at %s, is "
                           "cut by a side of the %s array",
                           place_text(work, found.centre[found.own]).text,
                           gw_shape_text(work->ndim, shape + 3 - work->ndim).text);
    for (int64_t i = 0; i < work->cells; i++) {
        if (((int32_t *)work->labels.data)[i] != found.own + 1)
            continue;
        const int64_t at[] = {i / shape[2] / shape[1], i / shape[2] % shape[1], i % shape[2]};
        total += excess[i];
        for (int axis = 0; axis < 3; axis++)
            centre[axis] += excess[i] * (double)at[axis];
    }
    for (int axis = 0; axis < 3; axis++)
        centre[axis] /= total;
    return GW_OK;
}

/* ---- Cutting it out ---- */

/* Noise that was only clipped at 0 would leave a pedestal. So cells apart from the bead become 0,
 * and faint ones take their smoothed values. Gives sides that hold the rest inside the taper. */
static gw_status clean(bead *work, const double centre[3], int64_t sides[3]) {
    const float *smoothed = work->smooth.data;
    float *values = work->raw.data;
    spots found;
    GW_TRY(find_spots(work, fmax(FAINT * work->noise, FAINTEST * work->height), &found));
    for (int64_t i = 0; i < work->cells; i++)
        values[i] = ((int32_t *)work->labels.data)[i] != found.own + 1 ? 0
                    : smoothed[i] < FAINT * work->raw_noise            ? smoothed[i]
                                                                       : values[i];
    for (int axis = 0; axis < 3; axis++) {
        const double *box = found.box[found.own][axis], at = centre[axis];
        const double room = fmin(at, (double)work->raw.shape[axis] - 1 - at);
        sides[axis] = 2 * llround(fmin(fmax(at - box[0], box[1] - 1 - at) / FLAT, room)) + 1;
    }
    return GW_OK;
}

/* A Tukey window, which reaches 0 one cell past the rim. */
static double taper(int64_t index, int64_t side) {
    const int64_t middle = side / 2;
    const double way = (double)llabs(index - middle) / (double)(middle + 1);
    return way <= FLAT ? 1 : 0.5 + 0.5 * cos(M_PI * (way - FLAT) / (1 - FLAT));
}

static gw_status cut_out(const bead *work, const double centre[3], const int64_t sides[3],
                         gw_view *kernel) {
    const gw_sample_options options = {
        .size = sizeof options, .filter = GW_FILTER_SPLINE3, .boundary = {GW_BOUNDARY_CLAMP}};
    double shift[3][4] = {{1}, {0, 1}, {0, 0, 1}};
    for (int axis = 0; axis < 3; axis++)
        shift[axis][3] = centre[axis] - (double)(sides[axis] - 1) / 2;
    GW_TRY(gw_view_allocate(HOST, GW_FLOAT64, work->ndim, sides + 3 - work->ndim, kernel));
    const gw_view matrix = gw_view_dense(shift, GW_FLOAT64, 2, (int64_t[]){3, 4}),
                  volume = gw_view_dense(kernel->data, GW_FLOAT64, 3, sides);
    GW_TRY(gw_warp(work->context, &work->raw, &matrix, &volume, NULL, &options, work->call));
    double *tap = kernel->data;
    for (int64_t z = 0; z < sides[0]; z++)
        for (int64_t y = 0; y < sides[1]; y++)
            for (int64_t x = 0; x < sides[2]; x++, tap++)
                *tap = fmax(*tap, 0) * taper(z, sides[0]) * taper(y, sides[1]) * taper(x, sides[2]);
    return GW_OK;
}

static gw_status distil(bead *work, const gw_view *stack, gw_view *kernel) {
    int64_t shape[3] = {1}, sides[3];
    double centre[3] = {0};
    memcpy(shape + 3 - stack->ndim, stack->shape, stack->ndim * sizeof *shape);
    GW_TRY(gw_view_allocate(HOST, GW_FLOAT32, 3, shape, &work->raw));
    GW_TRY(gw_view_allocate(HOST, GW_FLOAT32, 3, shape, &work->smooth));
    GW_TRY(gw_view_allocate(HOST, GW_FLOAT32, 3, shape, &work->scratch));
    GW_TRY(gw_view_allocate(HOST, GW_INT32, 3, shape, &work->labels));
    const gw_view copy = gw_view_dense(work->raw.data, GW_FLOAT32, stack->ndim, stack->shape);
    GW_TRY(gw_copy(work->context, stack, &copy, work->call));
    GW_TRY(gw_device_synchronize(stack->device, work->call));
    remove_offsets(work);
    GW_TRY(smooth(work));
    GW_TRY(check_alone(work));
    GW_TRY(find_centre(work, centre));
    GW_TRY(clean(work, centre, sides));
    return cut_out(work, centre, sides, kernel);
}

gw_status gw_kernel_from_bead(gw_context *context, const gw_view *stack, gw_view *kernel,
                              const gw_call *call) {
    gw_call silent;
    GW_REQUIRE(kernel);
    *kernel = (gw_view){0};
    GW_TRY(gw_options_read("call", call, &silent, sizeof silent));
    silent.progress = NULL; /* each step would start it afresh */
    GW_TRY(gw_view_check("stack", stack));
    if (stack->ndim < 2 || stack->ndim > 3 || gw_view_count(stack) == 0)
        return GW_FAIL(GW_ERROR_VALUE,
                       "stack has shape %s; a bead's picture has 2 or 3 axes, none of them empty",
                       gw_shape_text(stack->ndim, stack->shape).text);
    bead work = {
        .context = context, .call = &silent, .ndim = stack->ndim, .cells = gw_view_count(stack)};
    const gw_status status = distil(&work, stack, kernel);
    gw_view *views[] = {&work.raw, &work.smooth, &work.scratch, &work.labels, &work.table};
    for (int i = 0; i < GW_COUNT_OF(views); i++)
        gw_view_free(views[i]);
    return gw_psf_finish(status, kernel);
}
