/* The cases for rank filters and regions, whose results are exact. As in cases.c, each answer comes
 * from a plain loop that shares no code with the library. */
#include "commands/selftest/selftest.h"

#include "gridwave/gridwave.h"

#include <math.h>

enum {
    SIDE = 1024,
    PIXELS = SIDE * SIDE,
    REACH = 2, /* of the windows */
    WIDTH = 2 * REACH + 1,
    AREA = WIDTH * WIDTH
};

static const int64_t SHAPE[] = {SIDE, SIDE};

/* Random values, of which `percent` are not 0, and room for an answer. */
static gw_status make_image(selftest *test, int percent, gw_view *image, gw_view *wanted) {
    uint64_t seed = (uint64_t)percent;
    GW_TRY(cli_allocate_view(test->run, GW_UINT16, 2, SHAPE, image));
    for (int i = 0; i < PIXELS; i++) {
        const uint32_t bits = selftest_random(&seed);
        ((uint16_t *)image->data)[i] = (int)(bits % 100) < percent ? bits >> 16 | 1 : 0;
    }
    return cli_allocate_view(test->run, GW_FLOAT64, 2, SHAPE, wanted);
}

static selftest_trial trial_of(const char *name, const char *variant, gw_context *context,
                               const gw_view *wanted) {
    return (selftest_trial){.name = name,
                            .variant = variant,
                            .context = context,
                            .points = PIXELS,
                            .unit = "px",
                            .wanted = wanted,
                            .error = selftest_absolute_error};
}

/* The nearest pixel inside the image. */
static int pixel_at(int y, int x) {
    return (int)(gw_clamp(y, 0, SIDE - 1) * SIDE + gw_clamp(x, 0, SIDE - 1));
}

/* ---- The median and the least of 5 x 5 pixels, clamped ---- */

static void rank_windows(const uint16_t *image, int rank, double *wanted) {
    for (int i = 0; i < PIXELS; i++) {
        uint16_t window[AREA];
        for (int j = 0; j < AREA; j++)
            window[j] = image[pixel_at(i / SIDE + j / WIDTH - REACH, i % SIDE + j % WIDTH - REACH)];
        int result = 0; /* the greatest value with at most `rank` below it */
        for (int j = 0; j < AREA; j++) {
            int below = 0;
            for (int k = 0; k < AREA; k++)
                below += window[k] < window[j];
            result = (int)gw_max(result, (below <= rank) * window[j]);
        }
        wanted[i] = result;
    }
}

static gw_status filter_image(const selftest_trial *trial) {
    gw_rank_plan *const *plan = trial->settings;
    return gw_rank_plan_run(*plan, &trial->input, &trial->output, NULL);
}

static gw_status try_rank(selftest *test, const char *name, gw_rank_kind kind, int rank) {
    const gw_window window = {.size = {WIDTH}};
    gw_view image, wanted;
    GW_TRY(make_image(test, 100, &image, &wanted));
    rank_windows(image.data, rank, wanted.data);
    for (int device = 0; device < test->devices; device++) {
        selftest_trial trial = trial_of(name, "5x5", test->contexts[device], &wanted);
        gw_rank_plan *plan;
        trial.work = filter_image;
        GW_TRY(selftest_place(test, &image, GW_UINT16, &trial));
        GW_TRY(gw_rank_plan_create(trial.context, &trial.input, kind, &window, 1, NULL, &plan));
        MEASURE_AND_DESTROY(test, trial, plan, gw_rank_plan_destroy);
    }
    return GW_OK;
}

gw_status selftest_rank(selftest *test) {
    GW_TRY(try_rank(test, "median", GW_RANK_MEDIAN, AREA / 2));
    return try_rank(test, "erosion", GW_RANK_ERODE, 0);
}

/* ---- Labels of 4-connected noise, and distances to one zero in a hundred ---- */

/* Floods each region from its first pixel. `pending` has room for every pixel. */
static void flood_regions(const uint16_t *image, int32_t *pending, double *labels) {
    int count = 0;
    for (int i = 0; i < PIXELS; i++)
        labels[i] = image[i] ? -1 : 0;
    for (int first = 0; first < PIXELS; first++) {
        if (labels[first] >= 0)
            continue;
        labels[pending[0] = first] = ++count;
        for (int held = 1; held > 0;) {
            const int y = pending[--held] / SIDE, x = pending[held] % SIDE;
            const int beside[] = {pixel_at(y - 1, x), pixel_at(y + 1, x), pixel_at(y, x - 1),
                                  pixel_at(y, x + 1)};
            for (int i = 0; i < GW_COUNT_OF(beside); i++)
                if (labels[beside[i]] < 0)
                    labels[pending[held++] = beside[i]] = count;
        }
    }
}

/* Searches ever wider squares, until no pixel beyond can be nearer. */
static double nearest_zero(const uint16_t *image, int y, int x) {
    int least = 2 * PIXELS;
    for (int reach = 0; reach * reach < least; reach++)
        for (int along = -reach; along <= reach; along++) {
            const int around[] = {pixel_at(y - reach, x + along), pixel_at(y + reach, x + along),
                                  pixel_at(y + along, x - reach), pixel_at(y + along, x + reach)};
            /* A pixel that stands in for one outside is nearer, and has been found before. */
            if (!(image[around[0]] && image[around[1]] && image[around[2]] && image[around[3]]))
                least = (int)gw_min(least, reach * reach + along * along);
        }
    return sqrt(least);
}

static gw_status label_image(const selftest_trial *trial) {
    gw_regions_plan *const *plan = trial->settings;
    return gw_regions_plan_label(*plan, &trial->input, &trial->output, NULL, NULL);
}

static gw_status find_distances(const selftest_trial *trial) {
    gw_regions_plan *const *plan = trial->settings;
    return gw_regions_plan_distance(*plan, &trial->input, &trial->output, NULL, NULL);
}

static gw_status try_regions(selftest *test, const gw_view *image, gw_dtype dtype,
                             selftest_trial trial) {
    for (int device = 0; device < test->devices; device++) {
        gw_regions_plan *plan;
        trial.context = test->contexts[device];
        GW_TRY(selftest_place(test, image, dtype, &trial));
        GW_TRY(gw_regions_plan_create(trial.context, &trial.input, NULL, &plan));
        MEASURE_AND_DESTROY(test, trial, plan, gw_regions_plan_destroy);
    }
    return GW_OK;
}

gw_status selftest_label(selftest *test) {
    gw_view image, wanted, pending;
    GW_TRY(make_image(test, 59, &image, &wanted)); /* near percolation: regions of every size */
    GW_TRY(cli_allocate_view(test->run, GW_INT32, 2, SHAPE, &pending));
    flood_regions(image.data, pending.data, wanted.data);
    selftest_trial trial = trial_of("label", "noise", NULL, &wanted);
    trial.work = label_image;
    return try_regions(test, &image, GW_INT32, trial);
}

gw_status selftest_distance(selftest *test) {
    gw_view image, wanted;
    GW_TRY(make_image(test, 99, &image, &wanted));
    for (int i = 0; i < PIXELS; i++)
        ((double *)wanted.data)[i] = nearest_zero(image.data, i / SIDE, i % SIDE);
    selftest_trial trial = trial_of("distance", "1% zeros", NULL, &wanted);
    trial.work = find_distances;
    trial.tolerance = 1e-12;
    return try_regions(test, &image, GW_FLOAT64, trial);
}
