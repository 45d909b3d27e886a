/* A simulation that a team shares by planes of depth. Each rank updates its own, and keeps a halo
 * of its neighbours'. A cell's arithmetic follows from its place in the whole grid, and each source
 * cell and receiver has one owner, so the results have the bits of a single process's. */
#include "wave/simulation.h"

#include <stdlib.h>

gw_status gw_wave_share_out(gw_wave_simulation *wave) {
    const gw_team *team = wave->team;
    gw_wave_grid *grid = &wave->grid;
    const int rank = team ? team->rank : 0;
    wave->halo = team ? (int)gw_max(grid->reach, GW_WAVE_TAPS / 2) : grid->reach;
    for (int i = 0; i < 2; i++)
        grid->owned[i] = grid->updated[i] =
            (int)gw_team_first_plane(team, rank + i, grid->size[GW_Z]);
    return team ? gw_team_check_planes(team, grid->size[GW_Z], wave->halo) : GW_OK;
}

gw_status gw_wave_merge_surveys(const gw_wave_simulation *wave, gw_wave_survey *survey) {
    const gw_team *team = wave->team;
    if (!team)
        return GW_OK;
    gw_wave_survey *parts = calloc(team->ranks, sizeof *parts);
    if (!parts)
        return GW_FAIL(GW_ERROR_MEMORY, "out of memory for %d ranks", team->ranks);
    team->gather(team->data, survey, parts, sizeof *parts);
    *survey = gw_wave_survey_empty();
    for (int rank = 0; rank < team->ranks; rank++)
        gw_wave_survey_merge(survey, parts[rank]);
    free(parts);
    return GW_OK;
}

/* ---- Stepping ---- */

int gw_wave_band_start(const gw_wave_simulation *wave, int band) {
    const int *owned = wave->grid.owned, inner = owned[0] + wave->halo;
    const int starts[] = {owned[0], inner, (int)gw_max(owned[1] - wave->halo, inner), owned[1]};
    return starts[band];
}

static gw_status update_band(const gw_wave_simulation *wave, gw_job *job, int band, int64_t step) {
    gw_wave_grid grid = wave->grid;
    gw_wave_points points = wave->shot.points;
    grid.updated[0] = gw_wave_band_start(wave, band);
    grid.updated[1] = gw_wave_band_start(wave, band + 1);
    gw_wave_drop_summaries(&grid);
    points.receivers = 0;
    points.first_term += wave->shot.band_cells[band];
    points.cells = wave->shot.band_cells[band + 1] - wave->shot.band_cells[band];
    if (grid.updated[0] == grid.updated[1])
        return GW_OK;
    return wave->backend->advance(job, &grid, &points, step, step + 1);
}

/* A halo's thickness of whole planes, padding included. */
static gw_view halo_at(const gw_wave_simulation *wave, int64_t step, int first) {
    const gw_wave_grid *grid = &wave->grid;
    gw_view all = gw_view_dense(grid->field[step % 2], grid->dtype, 2, (int64_t[]){1, grid->plane});
    all.device = wave->device;
    return gw_view_planes(&all, first, wave->halo);
}

/* The planes that the neighbours need come first, and travel while the rest are updated. */
static gw_status take_step(gw_wave_simulation *wave, gw_job *job, int64_t step) {
    const gw_team *team = wave->team;
    const int *owned = wave->grid.owned;
    gw_halo_exchange *exchange = &wave->exchange;
    GW_TRY(update_band(wave, job, 0, step));
    GW_TRY(update_band(wave, job, 2, step));
    for (int side = 0; side < 2; side++) {
        exchange->edge[side] = halo_at(wave, step + 1, owned[side] - side * wave->halo);
        exchange->halo[side] = halo_at(wave, step + 1, owned[side] - !side * wave->halo);
        exchange->has_neighbour[side] = team->rank != side * (team->ranks - 1);
    }
    GW_TRY(gw_halo_start(team, job, exchange));
    GW_TRY(gw_halo_finish(team, job, exchange, update_band(wave, job, 1, step)));
    return wave->backend->observe(job, &wave->grid, &wave->shot.points, step + 1);
}

gw_status gw_wave_take_steps(gw_wave_simulation *wave, gw_job *job, int64_t first, int64_t last) {
    if (!wave->team)
        return wave->backend->advance(job, &wave->grid, &wave->shot.points, first, last);
    for (int64_t step = first; step < last; step++)
        GW_TRY(take_step(wave, job, step));
    return GW_OK;
}

/* ---- Results ---- */

/* A rank records zeros for the receivers of others. */
gw_status gw_wave_merge_records(gw_wave_simulation *wave, gw_job *job) {
    const gw_view records = gw_wave_records_view(wave, wave->steps_done);
    gw_job host = *job;
    host.device = (gw_device){GW_DEVICE_CPU, 0};
    gw_buffer buffer = {0};
    gw_view staged;
    if (!wave->team)
        return GW_OK;
    gw_status status = gw_stage_input(&host, &records, &buffer, &staged);
    if (status == GW_OK) {
        wave->team->merge_bits(wave->team->data, staged.data,
                               gw_view_count(&staged) * gw_dtype_size(staged.dtype));
        status = gw_stage_finish(job, &staged, &records);
    }
    gw_buffer_release(&buffer);
    return status;
}

/* An array that every rank holds whole counts as a grid of its own. */
static gw_shared_array shared(const gw_wave_simulation *wave, const gw_wave_array *array) {
    const bool whole = array->first_plane == GW_WAVE_UNSHARED;
    return (gw_shared_array){array->view, wave->grid.dtype, whole ? 0 : array->first_plane,
                             whole ? array->view.shape[0] : wave->grid.size[GW_Z]};
}

void gw_wave_planes_of_rank(const gw_wave_simulation *wave, const gw_wave_array *array, int rank,
                            int halo, int64_t range[2]) {
    const gw_shared_array placed = shared(wave, array);
    const bool whole = array->first_plane == GW_WAVE_UNSHARED;
    gw_team_range(whole ? NULL : wave->team, &placed, whole ? 0 : rank, halo, range);
}

gw_status gw_wave_collect(const gw_wave_simulation *wave, gw_job *job, const gw_wave_array *array,
                          gw_plane_taker *take, void *data) {
    const gw_shared_array placed = shared(wave, array);
    if (array->first_plane != GW_WAVE_UNSHARED)
        return gw_team_collect(wave->team, job, &placed, take, data);
    return gw_team_is_first(wave->team) ? gw_team_collect(NULL, job, &placed, take, data) : GW_OK;
}
