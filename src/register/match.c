/* Matching a batch of frames with their references, from the top of the pyramid down.
 *
 * A step solves sum(g * (b - gain * a - offset)) = 0 for the shift: the fixed side's gradient is to
 * be uncorrelated with what gain and offset leave. Least squares would use the moving side's, and
 * be drawn to half cells, where interpolation smooths the noise most. The Jacobian pairs the two
 * gradients, whose noise is independent, so noise does not slow convergence either. */
#include "register/plan.h"

enum {
    MOST_STEPS = 8 /* on one level */
};

/* In a level's cells. After a step this short, the error left is under a tenth of it. */
static const double SHORT_STEP = 0.2, SHORT_LAST_STEP = 0.03, LONGEST_STEP = 1;

/* A direction with less than this share of the curvature, as along stripes, is left alone. */
static const double LEAST_CURVATURE = 1e-6;

/* ---- Pairs ---- */

/* The cells whose taps lie inside both sides. A short axis cannot spare so many. */
static void place_window(int64_t size, double shift, int axis, gw_pair *pair) {
    const int64_t before = size >= 16 ? GW_TAPS_BEFORE : size >= 8, after = before + (size > 1);
    const int64_t whole = (int64_t)floor(shift);
    pair->whole[axis] = whole;
    pair->fraction[axis] = shift - (double)whole;
    pair->start[axis] = before + gw_max(-whole, 0);
    pair->size[axis] = gw_max(size - gw_max(before, after + whole) - pair->start[axis], 0);
}

/* Sends the device a pair for each layer of the matches that are not settled. */
static gw_status list_pairs(gw_job *job, gw_register_plan *plan, const gw_match *matches,
                            int64_t count, int level, gw_pairs *pairs) {
    gw_pair *list = plan->pairs.data;
    *pairs = (gw_pairs){{plan->reference.level[level], plan->batch.level[level]}, list, 0};
    for (const gw_match *match = matches; match < matches + count; match++) {
        for (int64_t i = 0; i < plan->layers && !match->settled; i++) {
            gw_pair *pair = &list[pairs->count++];
            for (int side = 0; side < 2; side++) {
                const gw_pyramid *of = match->pyramid[side];
                const int64_t layer = match->frame[side] * plan->layers + i;
                pair->side[side] = ((const gw_side *)of->sides.data)[layer];
                pair->side[side].data = gw_stack_layer(&of->level[level], layer);
            }
            for (int axis = 0; axis < 3; axis++)
                place_window(plan->size[level][axis],
                             match->shift[axis] / plan->spacing[level][axis], axis, pair);
        }
    }
    if (job->device.kind != GW_DEVICE_CUDA || pairs->count == 0)
        return GW_OK;
    GW_TRY(gw_buffer_fill(job, &plan->staged_pairs, list, pairs->count * (int64_t)sizeof *list));
    pairs->at = plan->staged_pairs.data;
    return GW_OK;
}

/* ---- One step ---- */

/* About the layers' means, and added over them. Only the lower triangle is kept. */
typedef struct equations {
    double cells, aa, bb, ab;
    double residual[3], jacobian[3][3];
} equations;

/* The gain is the ratio of the deviations: a regression's would fall with the noise. */
static void add_layer(equations *to, const double sums[GW_SUMS]) {
    const double cells = sums[GW_SUM_CELLS], *g = sums + GW_SUM_G;
    const double a = sums[GW_SUM_A] / cells, b = sums[GW_SUM_B] / cells;
    const double aa = sums[GW_SUM_AA] - cells * a * a, bb = sums[GW_SUM_BB] - cells * b * b;
    if (!(aa > 0 && bb > 0))
        return;
    const double gain = sqrt(bb / aa);
    double ga[3];
    to->cells += cells;
    to->aa += aa;
    to->bb += bb;
    to->ab += sums[GW_SUM_AB] - cells * a * b;
    for (int i = 0; i < 3; i++) {
        ga[i] = sums[GW_SUM_GA + i] - g[i] * a;
        to->residual[i] += sums[GW_SUM_GB + i] - g[i] * b - gain * ga[i];
        for (int j = 0; j <= i; j++)
            to->jacobian[i][j] +=
                sums[GW_SUM_GH_AT(i, j)] - gain * (g[i] * g[j] / cells + ga[i] * ga[j] / aa);
    }
}

static equations gather(const double *parts, int64_t part_count, int64_t layers) {
    equations all = {0};
    for (int64_t layer = 0; layer < layers; layer++) {
        double sums[GW_SUMS] = {0};
        for (int64_t part = 0; part < part_count; part++)
            for (int i = 0; i < GW_SUMS; i++)
                sums[i] += *parts++;
        add_layer(&all, sums);
    }
    return all;
}

/* Newton's step on the logarithm of the correlation, which does not overshoot on a peak's flank.
 * Returns the sum of the curvatures along the axes that may move. */
static double solve(const equations *of, const double limit[3], double step[3]) {
    double matrix[3][4], trace = 0;
    for (int i = 0; i < 3; i++) {
        for (int j = 0; j <= i; j++)
            matrix[i][j] = matrix[j][i] =
                of->jacobian[i][j] + of->residual[i] * of->residual[j] / of->ab;
        matrix[i][3] = -of->residual[i];
        trace += limit[i] > 0 ? fmax(matrix[i][i], 0) : 0;
    }
    bool moves[3];
    for (int i = 0; i < 3; i++) {
        moves[i] = limit[i] > 0 && matrix[i][i] > LEAST_CURVATURE * trace;
        for (int row = 0; row < 3 && moves[i]; row++) {
            const double factor = row == i ? 0 : matrix[row][i] / matrix[i][i];
            for (int j = 0; j < 4; j++)
                matrix[row][j] -= factor * matrix[i][j];
        }
    }
    for (int i = 0; i < 3; i++)
        step[i] = moves[i] ? matrix[i][3] / matrix[i][i] : 0;
    return trace;
}

/* The variance of a level's shift, up to a factor that levels share. With r the ratio of the noise
 * to the scene's slope, noise against the scene adds r^2 and noise against noise r^4; the weight
 * between them follows from the taps. The floor stands for aliasing, and favours the finer level
 * where there is no noise. */
static double variance_of(const equations *of, const double step[3], double curvature,
                          const double spacing[3]) {
    double unexplained = sqrt(of->aa * of->bb) - of->ab, widest = 1;
    for (int i = 0; i < 3; i++) {
        unexplained += of->residual[i] * step[i] / 2;
        widest = fmax(widest, spacing[i]);
    }
    const double r2 = 2 * fmax(unexplained, 0) / curvature + 0.01;
    return widest * widest * r2 * (13 + r2) / of->cells;
}

/* In a smooth and noisy scene a finer level only adds noise, and the match ends above it. */
static void settle(gw_match *match, double variance) {
    match->settled = true;
    match->finished = isfinite(match->variance) && !(variance < 2 * match->variance);
    if (!match->finished && isfinite(variance)) {
        memcpy(match->best, match->shift, sizeof match->best);
        match->variance = variance;
    }
    memcpy(match->shift, match->best, sizeof match->shift);
}

static double within(double value, double limit) {
    return fmin(fmax(value, -limit), limit);
}

static void take_step(const gw_register_plan *plan, const equations *of, int level,
                      double short_step, gw_match *match) {
    const double *spacing = plan->spacing[level];
    double step[3] = {0}, longest = 0;
    const double curvature = of->ab > 0 ? solve(of, plan->limit, step) : 0;
    if (!(curvature > 0 && isfinite(curvature))) {
        settle(match, INFINITY);
        return;
    }
    for (int i = 0; i < 3; i++) {
        const double from = match->shift[i];
        match->shift[i] = within(from + within(step[i], LONGEST_STEP) * spacing[i], plan->limit[i]);
        step[i] = (match->shift[i] - from) / spacing[i];
        longest = fmax(longest, fabs(step[i]));
    }
    if (longest < short_step)
        settle(match, variance_of(of, step, curvature, spacing));
}

/* ---- Levels ---- */

static gw_status search(gw_job *job, gw_register_plan *plan, gw_match *matches, int64_t count) {
    gw_pairs pairs;
    const void *lags;
    GW_TRY(list_pairs(job, plan, matches, count, plan->top, &pairs));
    GW_TRY(plan->backend->search(job, &plan->room, &pairs));
    GW_TRY(gw_register_fetch(job, plan, count * (int64_t)sizeof(int64_t), &lags));
    for (int64_t i = 0; i < count; i++) {
        matches[i].variance = INFINITY;
        for (int axis = 0; axis < 3; axis++) {
            const int64_t lag = gw_search_lag(&plan->room.search, ((const int64_t *)lags)[i], axis);
            matches[i].best[axis] = matches[i].shift[axis] =
                within((double)lag * plan->spacing[plan->top][axis], plan->limit[axis]);
        }
    }
    return GW_OK;
}

static gw_status refine(gw_job *job, gw_register_plan *plan, gw_match *matches, int64_t count,
                        int level) {
    for (int64_t i = 0; i < count; i++)
        matches[i].settled = matches[i].finished;
    for (int step = 1; step <= MOST_STEPS; step++) {
        const double short_step = step == MOST_STEPS ? INFINITY
                                  : level == 0       ? SHORT_LAST_STEP
                                                     : SHORT_STEP;
        gw_pairs pairs;
        const void *results;
        GW_TRY(list_pairs(job, plan, matches, count, level, &pairs));
        if (pairs.count == 0)
            break;
        GW_TRY(plan->backend->compare(job, &plan->room, &pairs));
        const int64_t each = plan->room.parts * GW_SUMS;
        GW_TRY(
            gw_register_fetch(job, plan, pairs.count * each * (int64_t)sizeof(double), &results));
        const double *parts = results;
        for (gw_match *match = matches; match < matches + count; match++) {
            if (match->settled)
                continue;
            const equations all = gather(parts, plan->room.parts, plan->layers);
            take_step(plan, &all, level, short_step, match);
            parts += plan->layers * each;
        }
    }
    return GW_OK;
}

gw_status gw_match_all(gw_job *job, gw_register_plan *plan, gw_match *matches, int64_t count) {
    if (count == 0)
        return GW_OK;
    GW_TRY(search(job, plan, matches, count));
    for (int level = plan->top; level >= 0; level--)
        if (level == 0 || memcmp(plan->size[level], plan->size[0], sizeof *plan->size) != 0)
            GW_TRY(refine(job, plan, matches, count, level));
    return GW_OK;
}
