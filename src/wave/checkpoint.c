/* Checkpoints, in the format that docs/waves.md describes: a header, the arrays without padding,
 * and a checksum. Nothing in one depends on the device or on how it lays the arrays out. */
#include "wave/simulation.h"

#include <stdlib.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "checkpoints are stored as they lie");

/* The header's 64-bit words. */
enum {
    MAGIC,
    VERSION,
    TOTAL_BYTES,
    MODEL_HASH,
    SETUP_HASH,
    SHOT_HASH,
    STEPS_DONE,
    SAMPLES_DONE,
    HEADER_WORDS
};

enum {
    LATEST_VERSION = 2
};

static const uint64_t MAGIC_WORD = 0x0a0d455641575747; /* "GWWAVE\r\n" */

typedef struct contents {
    uint64_t header[HEADER_WORDS];
    int count;
    gw_wave_array array[GW_WAVE_MAX_ARRAYS];
} contents;

typedef struct checksum {
    uint64_t words, sum;
} checksum;

static void add_bytes(checksum *check, const void *bytes, size_t count) {
    uint64_t words = check->words, sum = check->sum;
    for (size_t at = 0; at + sizeof(uint32_t) <= count; at += sizeof(uint32_t)) {
        uint32_t word;
        memcpy(&word, (const char *)bytes + at, sizeof word);
        sum += gw_wave_hash_word(words++, word);
    }
    *check = (checksum){words, sum};
}

static uint64_t hash_setup(const gw_wave_simulation *wave) {
    const gw_wave_grid *grid = &wave->grid;
    const double overall[] = {grid->ndim,          (double)gw_dtype_size(grid->dtype),
                              wave->order,         wave->dt,
                              (double)wave->ratio, wave->correct,
                              wave->maps,          (double)wave->shot.snapshot_every,
                              wave->velocity_unit};
    uint64_t hash = 0, index = 0;
    for (int i = 0; i < GW_COUNT_OF(overall); i++)
        hash += gw_wave_hash_number(index++, overall[i]);
    for (int axis = 0; axis < 3; axis++) {
        const double along[] = {grid->model[axis], grid->layer[axis][0], grid->layer[axis][1],
                                wave->spacing[axis], wave->origin[axis]};
        for (int i = 0; i < GW_COUNT_OF(along); i++)
            hash += gw_wave_hash_number(index++, along[i]);
    }
    /* Options that came after the format count only when they are used. */
    const double later[] = {wave->max_velocity,  wave->frequency,     wave->loss.attenuates,
                            wave->loss.power,    wave->loss.band[0],  wave->loss.band[1],
                            wave->map_window[0], wave->map_window[1], wave->windowed};
    for (int i = 0; i < GW_COUNT_OF(later); i++, index++)
        hash += later[i] ? gw_wave_hash_number(index, later[i]) : 0;
    return hash;
}

static uint64_t hash_model(const gw_wave_simulation *wave) {
    const bool *has = wave->model.has;
    return wave->survey.hash +
           (has[GW_WAVE_DENSITY] ? gw_wave_hash_word(1, wave->density_survey.hash) : 0) +
           (has[GW_WAVE_LOSS] ? gw_wave_hash_word(2, wave->loss_survey.hash) : 0);
}

/* A run that the first version can hold is written in it, so that earlier releases read it. */
static uint64_t version_of(const gw_wave_simulation *wave) {
    return wave->model.has[GW_WAVE_DENSITY] || wave->frequency || wave->windowed ||
                   wave->shot.extent.emitters || wave->shot.extent.listeners
               ? 2
               : 1;
}

static size_t stored_bytes(const gw_wave_simulation *wave, const gw_view *array) {
    return gw_view_count(array) * gw_dtype_size(wave->grid.dtype);
}

/* What a checkpoint of this simulation holds at that point. */
static contents list_contents(const gw_wave_simulation *wave, int64_t steps, int64_t samples) {
    contents all = {.header = {MAGIC_WORD, version_of(wave), (HEADER_WORDS + 1) * sizeof(uint64_t),
                               hash_model(wave), hash_setup(wave), wave->shot.hash, steps,
                               samples}};
    all.count = gw_wave_list_stored(wave, GW_WAVE_STATE, steps, all.array);
    all.array[all.count++] =
        (gw_wave_array){gw_wave_records_view(wave, steps), GW_WAVE_UNSHARED, 0};
    all.count += gw_wave_list_stored(wave, GW_WAVE_SUMMARY, steps, all.array + all.count);
    if (wave->shot.snapshot_every && samples > 0) {
        const int64_t taken = (samples - 1) / wave->shot.snapshot_every + 1;
        all.array[all.count++] =
            (gw_wave_array){gw_view_planes(&wave->shot.snapshots, 0, taken), GW_WAVE_UNSHARED, 0};
    }
    for (int i = 0; i < all.count; i++)
        all.header[TOTAL_BYTES] += stored_bytes(wave, &all.array[i].view);
    return all;
}

/* ---- Saving ---- */

typedef struct writer {
    gw_write_fn *write;
    void *data;
    checksum check;
} writer;

static gw_status put(writer *out, const void *bytes, size_t count) {
    add_bytes(&out->check, bytes, count);
    if (out->write(out->data, bytes, count) != 0)
        return GW_FAIL(GW_ERROR_FILE, "the checkpoint could not be written");
    return GW_OK;
}

static gw_status put_word(writer *out, uint64_t word) {
    return put(out, &word, sizeof word);
}

static gw_status put_planes(gw_job *job, void *out, int64_t first, const gw_view *piece) {
    (void)job;
    (void)first;
    return put(out, piece->data, gw_view_count(piece) * gw_dtype_size(piece->dtype));
}

/* In a team, only rank 0 writes. */
static gw_status save(gw_wave_simulation *wave, gw_job *job, writer *out) {
    const contents all = list_contents(wave, wave->steps_done, wave->samples_done);
    const bool writes = gw_team_is_first(wave->team);
    GW_TRY(gw_wave_check_state(wave, job));
    GW_TRY(gw_wave_merge_records(wave, job));
    for (int i = 0; i < HEADER_WORDS && writes; i++)
        GW_TRY(put_word(out, all.header[i]));
    for (int i = 0; i < all.count; i++)
        GW_TRY(gw_wave_collect(wave, job, &all.array[i], put_planes, out));
    return writes ? put_word(out, out->check.sum) : GW_OK;
}

gw_status gw_wave_save(gw_wave_simulation *wave, gw_write_fn *write, void *data,
                       const gw_call *call) {
    gw_job job;
    writer out = {.write = write, .data = data};
    GW_REQUIRE(write);
    GW_TRY(gw_wave_begin(&job, wave, call));
    return gw_job_end(&job, save(wave, &job, &out));
}

/* ---- Restoring ---- */

static uint64_t word_at(const char *bytes, size_t index) {
    uint64_t word;
    memcpy(&word, bytes + index * sizeof word, sizeof word);
    return word;
}

/* Ranks add up a part each. */
static gw_status find_checksum(const gw_team *team, const char *bytes, size_t count,
                               uint64_t *sum) {
    const int64_t words = (int64_t)(count / sizeof(uint32_t));
    const int rank = team ? team->rank : 0;
    const int64_t first = gw_team_first_plane(team, rank, words);
    checksum check = {.words = first};
    add_bytes(&check, bytes + first * sizeof(uint32_t),
              (gw_team_first_plane(team, rank + 1, words) - first) * sizeof(uint32_t));
    *sum = check.sum;
    if (!team)
        return GW_OK;
    uint64_t *parts = calloc(team->ranks, sizeof *parts);
    if (!parts)
        return GW_FAIL(GW_ERROR_MEMORY, "out of memory for %d ranks", team->ranks);
    team->gather(team->data, sum, parts, sizeof *parts);
    for (int other = 0; other < team->ranks; other++)
        *sum += other == rank ? 0 : parts[other];
    free(parts);
    return GW_OK;
}

static gw_status check_whole(const gw_team *team, const char *bytes, size_t count) {
    if (count < sizeof MAGIC_WORD || word_at(bytes, MAGIC) != MAGIC_WORD)
        return GW_FAIL(GW_ERROR_FILE, "this is not a gridwave checkpoint");
    if (count < (HEADER_WORDS + 1) * sizeof(uint64_t))
        return GW_FAIL(GW_ERROR_FILE, "the checkpoint is damaged: it ends within its header");
    if (word_at(bytes, VERSION) < 1 || word_at(bytes, VERSION) > LATEST_VERSION)
        return GW_FAIL(GW_ERROR_FILE, "the checkpoint has version %llu; gridwave %s reads 1 to %d",
                       (unsigned long long)word_at(bytes, VERSION), GW_VERSION, LATEST_VERSION);
    if (word_at(bytes, TOTAL_BYTES) != count)
        return GW_FAIL(GW_ERROR_FILE, "the checkpoint is damaged: it has %zu bytes, not %llu",
                       count, (unsigned long long)word_at(bytes, TOTAL_BYTES));
    uint64_t sum;
    GW_TRY(find_checksum(team, bytes, count - sizeof sum, &sum));
    if (sum != word_at(bytes + count - sizeof sum, 0))
        return GW_FAIL(GW_ERROR_FILE, "the checkpoint is damaged: its checksum does not match");
    return GW_OK;
}

static gw_status check_origin(const gw_wave_simulation *wave, const char *bytes) {
    const char *other =
        word_at(bytes, MODEL_HASH) != hash_model(wave) ? "velocity model, density or loss"
        : word_at(bytes, SETUP_HASH) != hash_setup(wave)
            ? "set-up (shape, spacing, origin, dt, step, order, absorb, free surface, correction, "
              "maps, map window, snapshots, max_velocity, frequency, power, band or dtype)"
        : word_at(bytes, SHOT_HASH) != wave->shot.hash
            ? "shot (sources, wavelet, delays, duration or receivers)"
            : NULL;
    return other ? GW_FAIL(GW_ERROR_VALUE, "the checkpoint is from another %s", other) : GW_OK;
}

/* A checksum is no proof that the header's counts are ones a run can reach. */
static gw_status read_contents(const gw_wave_simulation *wave, const char *bytes, contents *all) {
    const gw_wave_extent *extent = &wave->shot.extent;
    const uint64_t steps = word_at(bytes, STEPS_DONE), samples = word_at(bytes, SAMPLES_DONE);
    if (steps <= (uint64_t)extent->steps &&
        (samples == (uint64_t)gw_min((int64_t)steps / wave->ratio + 1, extent->samples) ||
         (steps == 0 && samples == 0))) {
        *all = list_contents(wave, (int64_t)steps, (int64_t)samples);
        if (all->header[TOTAL_BYTES] == word_at(bytes, TOTAL_BYTES) &&
            all->header[VERSION] == word_at(bytes, VERSION))
            return GW_OK;
    }
    return GW_FAIL(GW_ERROR_FILE, "the checkpoint is damaged: its header does not fit its arrays");
}

/* In pieces, as each may need a copy on the GPU. */
static gw_status restore_array(const gw_wave_simulation *wave, gw_job *job,
                               const gw_wave_array *array, const char *bytes) {
    const gw_view stored =
        gw_view_dense(bytes, wave->grid.dtype, array->view.ndim, array->view.shape);
    const int64_t most = gw_max(GW_WAVE_PIECE_BYTES / gw_max(stored.strides[0], 1), 1);
    int64_t range[2];
    gw_wave_planes_of_rank(wave, array, wave->team ? wave->team->rank : 0, array->halo, range);
    for (int64_t at = range[0]; at < range[1]; at += most) {
        const gw_view from = gw_view_planes(&stored, at, gw_min(most, range[1] - at));
        const gw_view to = gw_view_planes(&array->view, at, from.shape[0]);
        GW_TRY(gw_job_copy(job, &from, &to));
    }
    return GW_OK;
}

static gw_status restore(gw_wave_simulation *wave, gw_job *job, const char *bytes, size_t count) {
    contents all;
    GW_TRY(check_whole(wave->team, bytes, count));
    GW_TRY(check_origin(wave, bytes));
    GW_TRY(read_contents(wave, bytes, &all));
    wave->cleared = false;
    GW_TRY(gw_wave_clear(wave, job));
    bytes += sizeof all.header;
    for (int i = 0; i < all.count; i++) {
        GW_TRY(restore_array(wave, job, &all.array[i], bytes));
        bytes += stored_bytes(wave, &all.array[i].view);
    }
    wave->steps_done = (int64_t)all.header[STEPS_DONE];
    wave->samples_done = (int64_t)all.header[SAMPLES_DONE];
    return gw_device_synchronize(job->device, &job->call);
}

gw_status gw_wave_restore(gw_wave_simulation *wave, const void *bytes, size_t count,
                          const gw_call *call) {
    gw_job job;
    if (count > 0)
        GW_REQUIRE(bytes);
    GW_TRY(gw_wave_begin(&job, wave, call));
    return gw_job_end(&job, restore(wave, &job, bytes, count));
}
