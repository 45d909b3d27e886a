/* A series of frames, a batch at a time: which frame is whose reference, and the mean frame. */
#include "gridwave/sample.h"
#include "register/plan.h"

/* One pass over the frames. */
typedef struct series {
    gw_register_plan *plan;
    const gw_view *frames;
    double (*shifts)[3];
    bool *flat;
    bool chained;
    int64_t anchor; /* the frame that plan->reference is to hold, or one of these: */
    int64_t held;   /* and the one that it does */
} series;

enum {
    NO_ANCHOR = -1,
    GIVEN_ANCHOR = -2
};

static gw_view some_frames(const gw_view *frames, int64_t first, int64_t count) {
    gw_view some = *frames;
    some.data = (char *)some.data + first * some.strides[0];
    some.shape[0] = gw_min(count, some.shape[0] - first);
    return some;
}

/* Inner loops then report this share, and are only a chance to cancel. */
static gw_status reach(gw_job *job, double done) {
    job->progress_from = job->progress_to = done;
    return gw_job_progress(job, 1);
}

/* Lists a match for each frame of the batch that is neither flat nor the first reference. */
static gw_status list_matches(gw_job *job, series *pass, int64_t first, int64_t *count) {
    gw_register_plan *plan = pass->plan;
    gw_match next = {.pyramid = {&plan->reference, &plan->batch}};
    *count = 0;
    for (int64_t i = 0; i < plan->batch.frames.shape[0]; i++) {
        pass->flat[first + i] = gw_pyramid_is_flat(plan, &plan->batch, i);
        if (pass->flat[first + i])
            continue;
        if (pass->anchor == NO_ANCHOR) {
            pass->anchor = first + i;
            continue;
        }
        next.frame[GW_MOVING] = i;
        ((gw_match *)plan->matches.data)[(*count)++] = next;
        if (pass->chained) {
            next.pyramid[GW_FIXED] = &plan->batch;
            next.frame[GW_FIXED] = i;
        }
    }
    if (*count == 0 || pass->held == pass->anchor)
        return GW_OK;
    const gw_view anchor = some_frames(pass->frames, pass->anchor, 1);
    pass->held = pass->anchor;
    return gw_pyramid_build(job, plan, &anchor, &plan->reference);
}

static gw_status match_batch(gw_job *job, series *pass, int64_t first) {
    gw_register_plan *plan = pass->plan;
    const gw_view batch = some_frames(pass->frames, first, plan->room.most_frames);
    gw_match *match = plan->matches.data;
    int64_t count;
    GW_TRY(gw_pyramid_build(job, plan, &batch, &plan->batch));
    GW_TRY(list_matches(job, pass, first, &count));
    GW_TRY(gw_match_all(job, plan, match, count));
    const gw_match *end = match + count;
    for (int64_t frame = first; frame < first + batch.shape[0]; frame++) {
        const bool matched = match < end && match->frame[GW_MOVING] == frame - first;
        for (int axis = 0; axis < 3; axis++) {
            const double before = frame > 0 ? pass->shifts[frame - 1][axis] : 0;
            pass->shifts[frame][axis] =
                matched ? (pass->chained ? before : 0) - match->best[axis] : before;
        }
        match += matched;
        if (matched && pass->chained)
            pass->anchor = frame;
    }
    return GW_OK;
}

/* `reference` is NULL or a stack of one frame. Progress goes on from where it is, up to `done`. */
static gw_status match_frames(gw_job *job, series *pass, const gw_view *reference, double done) {
    gw_register_plan *plan = pass->plan;
    const int64_t frames = pass->frames->shape[0];
    const double from = job->progress_to;
    pass->held = pass->anchor = reference ? GIVEN_ANCHOR : NO_ANCHOR;
    if (reference) {
        GW_TRY(gw_pyramid_build(job, plan, reference, &plan->reference));
        if (gw_pyramid_is_flat(plan, &plan->reference, 0))
            return GW_FAIL(GW_ERROR_VALUE,
                           "reference is flat; it needs finite values that are not all equal");
    }
    for (int64_t first = 0; first < frames; first += plan->room.most_frames) {
        GW_TRY(reach(job, from + (done - from) * (double)first / (double)frames));
        GW_TRY(match_batch(job, pass, first));
    }
    return reach(job, done);
}

/* ---- The mean. That of frames as they lie would hold a copy of the scene for each. ---- */

/* Moves the shifts so that those of the frames that are not flat average 0. Returns how many. */
static int64_t centre_shifts(series *pass) {
    const int64_t frames = pass->frames->shape[0];
    double sum[3] = {0};
    int64_t count = 0, first = frames;
    for (int64_t frame = frames - 1; frame >= 0; frame--) {
        for (int axis = 0; axis < 3 && !pass->flat[frame]; axis++)
            sum[axis] += pass->shifts[frame][axis];
        count += !pass->flat[frame];
        first = pass->flat[frame] ? first : frame;
    }
    for (int64_t frame = first; frame < frames; frame++)
        for (int axis = 0; axis < 3; axis++)
            pass->shifts[frame][axis] -= sum[axis] / (double)count;
    return count;
}

/* Blanks the margins that some frames miss: with frames of unlike brightness, each one's edge would
 * show there. Frames that have next to nothing in common keep them. */
static gw_status blank_margins(gw_job *job, const series *pass, const gw_view *mean) {
    const gw_axes *axes = &pass->plan->moving;
    const double missing = NAN;
    for (int i = 0; i < axes->count; i++) {
        const int axis = axes->index[i];
        double low = 0, high = 0;
        for (int64_t frame = 0; frame < pass->frames->shape[0]; frame++) {
            low = fmax(low, ceil(pass->shifts[frame][3 - axes->count + i]));
            high = fmax(high, ceil(-pass->shifts[frame][3 - axes->count + i]));
        }
        for (int end = 0; end < 2 && low + high < 0.75 * (double)mean->shape[axis]; end++) {
            gw_view margin = *mean;
            margin.shape[axis] = (int64_t)(end ? high : low);
            margin.data = (char *)mean->data +
                          end * (mean->shape[axis] - margin.shape[axis]) * mean->strides[axis];
            gw_view blank = gw_view_dense(&missing, GW_FLOAT64, margin.ndim, margin.shape), staged;
            memset(blank.strides, 0, sizeof blank.strides);
            if (margin.shape[axis] == 0)
                continue;
            GW_TRY(gw_stage_input(job, &blank, &pass->plan->staged_pairs, &staged));
            GW_TRY(gw_job_copy(job, &staged, &margin));
        }
    }
    return GW_OK;
}

/* `sums` are the mean, the counts and room for a moved frame. */
static gw_status blend_frame(gw_job *job, const series *pass, int64_t frame,
                             const gw_view sums[3]) {
    gw_register_plan *plan = pass->plan;
    const gw_sample_options options = {sizeof options, plan->moving, .fill = NAN};
    const gw_call quiet = {.size = sizeof quiet, .stream = job->call.stream};
    const gw_view one = some_frames(pass->frames, frame, 1);
    const gw_view offsets = gw_view_dense(&pass->shifts[frame][3 - plan->moving.count], GW_FLOAT64,
                                          1, (int64_t[]){plan->moving.count});
    gw_view staged;
    GW_TRY(gw_stage_input(job, &one, &plan->batch.staged, &staged));
    GW_TRY(gw_shift(job->context, &staged, &offsets, &sums[2], NULL, &options, &quiet));
    return plan->backend->blend(job, &plan->room, sums[2].data, sums[0].data, sums[1].data,
                                gw_view_count(&one));
}

static gw_status find_mean(gw_job *job, const series *pass, double done, gw_view *mean) {
    gw_register_plan *plan = pass->plan;
    const gw_view one = some_frames(pass->frames, 0, 1);
    const int64_t frames = pass->frames->shape[0];
    const int64_t bytes = gw_view_count(&one) * gw_element_size(plan->room.real);
    const double from = job->progress_to;
    gw_view sums[3];
    GW_TRY(gw_buffer_reserve(job, &plan->mean, 3, bytes));
    for (int i = 0; i < 3; i++) {
        sums[i] = gw_view_dense((char *)plan->mean.data + i * bytes, plan->room.real, one.ndim,
                                one.shape);
        sums[i].device = job->device;
    }
    GW_TRY(plan->backend->blend(job, &plan->room, NULL, sums[0].data, sums[1].data,
                                gw_view_count(&one)));
    for (int64_t frame = 0; frame < frames; frame++) {
        if (!pass->flat[frame])
            GW_TRY(blend_frame(job, pass, frame, sums));
        GW_TRY(reach(job, from + (done - from) * (double)(frame + 1) / (double)frames));
    }
    *mean = sums[0];
    return blank_margins(job, pass, mean);
}

gw_status gw_register_series(gw_job *job, gw_register_plan *plan, const gw_view *frames,
                             const gw_view *reference) {
    series pass = {plan, frames, plan->shifts.data, plan->flat.data,
                   .chained = plan->options.reference == GW_REFERENCE_PREVIOUS};
    gw_view mean;
    job->progress_to = 0;
    if (plan->options.reference != GW_REFERENCE_MEAN)
        return match_frames(job, &pass, reference, 1);
    GW_TRY(match_frames(job, &pass, NULL, 0.35));
    if (centre_shifts(&pass) <= 2 || plan->limit[GW_Z] + plan->limit[GW_Y] + plan->limit[GW_X] == 0)
        return reach(job, 1);
    GW_TRY(find_mean(job, &pass, 0.65, &mean));
    GW_TRY(match_frames(job, &pass, &mean, 1));
    (void)centre_shifts(&pass);
    return GW_OK;
}
