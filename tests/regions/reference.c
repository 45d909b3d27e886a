#include "reference.h"

#include <math.h>
#include <stdlib.h>

static void locate(const int64_t shape[4], int64_t cell, int64_t at[4]) {
    for (int axis = 3; axis >= 0; axis--) {
        at[axis] = cell % shape[axis];
        cell /= shape[axis];
    }
}

static void assert_holds(test_array *array, double *wanted) {
    const double *got = test_array_read(array);
    for (int64_t i = 0; i < array->count; i++)
        if (got[i] != test_stored(wanted[i], array->view.dtype) &&
            !(isnan(got[i]) && isnan(wanted[i])))
            fail_msg("cell %lld is %g, not %g", (long long)i, got[i], wanted[i]);
    test_array_free(array);
    free(wanted);
}

test_array make_mask(const test_target *target, test_random *random, const int64_t shape[4],
                     double share) {
    test_array mask =
        test_array_make(target, test_dtype(random), 4, shape, test_any_layout(random));
    double *values = test_allocate(mask.count, sizeof *values);
    for (int64_t i = 0; i < mask.count; i++)
        values[i] = test_uniform(random, 0, 1) < share ? (double)test_integer(random, 1, 100) : 0;
    test_array_set(&mask, values);
    free(values);
    return mask;
}

/* Gives `label` to the region of like cells around `seed`. Says whether it meets the border. */
static bool flood(const test_array *mask, int64_t seed, int connectivity, double label,
                  double *labels, int64_t *queue) {
    const int64_t *shape = mask->view.shape;
    bool on_border = false;
    labels[queue[0] = seed] = label;
    for (int64_t next = 0, end = 1, at[4]; next < end; next++) {
        locate(shape, queue[next], at);
        for (int way = 0; way < 27; way++) {
            const int step[] = {0, way / 9 - 1, way / 3 % 3 - 1, way % 3 - 1};
            int64_t cell = 0;
            bool inside = true;
            for (int axis = 0; axis < 4; axis++) {
                inside &= at[axis] + step[axis] >= 0 && at[axis] + step[axis] < shape[axis];
                cell = cell * shape[axis] + at[axis] + step[axis];
            }
            on_border |= !inside;
            if (inside && abs(step[1]) + abs(step[2]) + abs(step[3]) <= connectivity &&
                labels[cell] == 0 && (mask->values[cell] == 0) == (mask->values[seed] == 0))
                labels[queue[end++] = cell] = label;
        }
    }
    return on_border;
}

void check_labels(const test_target *target, test_random *random, const test_array *mask,
                  int connectivity) {
    const gw_regions_options options = {.size = sizeof options, .connectivity = connectivity};
    const int64_t cells = mask->count, *shape = mask->view.shape;
    double *labels = test_allocate(cells, sizeof *labels);
    double *filled = test_allocate(cells, sizeof *filled);
    int64_t *queue = test_allocate(cells, sizeof *queue), regions = 0, count = -1;
    bool *is_outside = test_allocate(cells, sizeof *is_outside); /* by a gap's first cell */
    for (int64_t i = 0; i < cells; i++) {
        if (mask->values[i] != 0 && labels[i] == 0)
            flood(mask, i, connectivity, (double)++regions, labels, queue);
        if (mask->values[i] == 0 && filled[i] == 0)
            is_outside[i] = flood(mask, i, connectivity, (double)i + 1, filled, queue);
    }
    for (int64_t i = 0; i < cells; i++)
        filled[i] = filled[i] == 0 || !is_outside[(int64_t)filled[i] - 1];
    test_array output = test_array_make(target, test_integer(random, 0, 2) ? GW_INT32 : GW_INT64, 4,
                                        shape, test_any_layout(random));
    assert_ok(gw_label(target->context, &mask->view, &output.view, &count, &options, NULL));
    assert_int_equal(count, regions);
    assert_holds(&output, labels);
    output = test_array_make(target, test_integer(random, 0, 2) ? GW_BOOL : test_dtype(random), 4,
                             shape, test_any_layout(random));
    assert_ok(gw_fill_holes(target->context, &mask->view, &output.view, &options, NULL));
    assert_holds(&output, filled);
    free(queue);
    free(is_outside);
}

/* Lowers each cost in the layer of `zero` to the squared distance from it. */
static void offer_zero(const test_array *mask, int64_t zero, const double spacing[3], double *costs,
                       double *nearest) {
    const int64_t *shape = mask->view.shape, volume = mask->count / shape[0];
    int64_t from[4], at[4];
    locate(shape, zero, from);
    for (int64_t i = from[0] * volume; i < (from[0] + 1) * volume; i++) {
        double cost = 0;
        locate(shape, i, at);
        for (int axis = 0; axis < 3; axis++) {
            const double apart = (double)(at[axis + 1] - from[axis + 1]) * spacing[axis];
            cost += apart * apart;
        }
        for (int axis = 0; axis < 3 && cost < costs[i]; axis++)
            nearest[axis * mask->count + i] = (double)from[axis + 1];
        costs[i] = fmin(cost, costs[i]);
    }
}

void check_distances(const test_target *target, test_random *random, const test_array *mask,
                     const double spacing[3], bool with_indices) {
    const gw_regions_options options = {.size = sizeof options,
                                        .spacing = {spacing[0], spacing[1], spacing[2]}};
    const int64_t cells = mask->count, *shape = mask->view.shape;
    double *wanted = test_allocate(cells, sizeof *wanted);
    double *nearest = test_allocate(3 * cells, sizeof *nearest);
    for (int64_t i = 0; i < 3 * cells; i++) {
        wanted[i / 3] = INFINITY;
        nearest[i] = -1;
    }
    for (int64_t i = 0; i < cells; i++)
        if (mask->values[i] == 0)
            offer_zero(mask, i, spacing, wanted, nearest);
    for (int64_t i = 0; i < cells; i++)
        wanted[i] = sqrt(wanted[i]);
    test_array output =
        test_array_make(target, test_integer(random, 0, 1) ? GW_FLOAT32 : GW_FLOAT64, 4, shape,
                        test_any_layout(random));
    test_array indices = test_array_make(target, test_integer(random, 0, 2) ? GW_INT32 : GW_INT64,
                                         5, (int64_t[]){3, shape[0], shape[1], shape[2], shape[3]},
                                         test_any_layout(random));
    if (!with_indices)
        test_array_set(&indices, nearest);
    assert_ok(gw_distance(target->context, &mask->view, &output.view,
                          with_indices ? &indices.view : NULL, &options, NULL));
    assert_holds(&output, wanted);
    assert_holds(&indices, nearest);
}

void check_measures(const test_target *target, test_random *random, const int64_t shape[4],
                    int64_t count) {
    test_array labels = test_array_make(target, test_integer(random, 0, 1) ? GW_INT32 : GW_UINT64,
                                        4, shape, test_any_layout(random));
    test_array values = make_mask(target, random, shape, 1);
    test_array cells = test_array_make(target, GW_INT64, 1, &count, test_any_layout(random));
    test_array sum = test_array_make(target, GW_FLOAT64, 1, &count, test_any_layout(random));
    test_array centroid =
        test_array_make(target, GW_FLOAT64, 2, (int64_t[]){count, 4}, test_any_layout(random));
    double *sizes = test_allocate(count, sizeof *sizes), *sums = test_allocate(count, sizeof *sums);
    double *centres = test_allocate(4 * count, sizeof *centres);
    int64_t highest = 0, found = -1, at[4];
    test_array_fill(&labels, random, 0, (double)count);
    for (int64_t i = 0; i < labels.count; i++) {
        const int64_t row = (int64_t)labels.values[i] - 1;
        if (row < 0)
            continue;
        highest = row < highest ? highest : row + 1;
        sizes[row]++;
        sums[row] += values.values[i];
        locate(shape, i, at);
        for (int axis = 0; axis < 4; axis++)
            centres[4 * row + axis] += (double)at[axis];
    }
    for (int64_t i = 0; i < 4 * count; i++)
        centres[i] /= sizes[i / 4];
    const gw_measures measures = {.size = sizeof measures,
                                  .cells = &cells.view,
                                  .centroid = &centroid.view,
                                  .sum = &sum.view};
    assert_ok(gw_highest_label(target->context, &labels.view, &found, NULL));
    assert_int_equal(found, highest);
    assert_ok(gw_measure(target->context, &labels.view, &values.view, count, &measures, NULL));
    assert_holds(&cells, sizes);
    assert_holds(&sum, sums);
    assert_holds(&centroid, centres);
    test_array_free(&labels);
    test_array_free(&values);
}
