#include "runtime/team.h"

enum {
    COLLECTED_BYTES = 16 << 20 /* at a time; or one plane if that is more */
};

gw_status gw_team_read(const gw_team *given, gw_team *copy) {
    *copy = (gw_team){0};
    if (!given)
        return GW_OK;
    GW_TRY(gw_options_read("team", given, copy, sizeof *copy));
    if (copy->rank < 0 || copy->rank >= copy->ranks)
        return GW_FAIL(GW_ERROR_VALUE, "team has rank %d of %d; it must be from 0 to ranks - 1",
                       copy->rank, copy->ranks);
    if (!copy->start_swap || !copy->finish_swap || !copy->gather || !copy->merge_bits ||
        !copy->send_to_first)
        return GW_FAIL(GW_ERROR_VALUE, "team has a NULL callback; it needs all five");
    if (copy->ranks == 1)
        *copy = (gw_team){0};
    return GW_OK;
}

gw_status gw_team_check_planes(const gw_team *team, int64_t planes, int64_t least) {
    if (planes / team->ranks >= least)
        return GW_OK;
    return GW_FAIL(GW_ERROR_VALUE,
                   "%d ranks are too many for %lld planes: each needs %lld, so use at most %lld",
                   team->ranks, (long long)planes, (long long)least,
                   (long long)(planes < least ? 1 : planes / least));
}

gw_view gw_view_planes(const gw_view *view, int64_t first, int64_t count) {
    gw_view part = *view;
    part.data = (void *)((uintptr_t)part.data + (uintptr_t)(first * part.strides[0]));
    part.shape[0] = count;
    return part;
}

static gw_job on_host(const gw_job *job) {
    gw_job host = *job;
    host.device = (gw_device){GW_DEVICE_CPU, 0};
    return host;
}

/* ---- Halos ---- */

gw_status gw_halo_start(const gw_team *team, gw_job *job, gw_halo_exchange *exchange) {
    gw_job reachable = team->takes_gpu_memory ? *job : on_host(job);
    void *send[2] = {NULL}, *receive[2] = {NULL};
    size_t bytes = 0;
    for (int side = 0; side < 2; side++) {
        gw_buffer *staging = exchange->staging[side];
        gw_view leaving, *arriving = &exchange->arriving[side];
        if (!exchange->has_neighbour[side])
            continue;
        GW_TRY(gw_stage_input(&reachable, &exchange->edge[side], &staging[0], &leaving));
        GW_TRY(gw_stage_output(&reachable, &exchange->halo[side], &staging[1], arriving));
        send[side] = leaving.data;
        receive[side] = arriving->data;
        bytes = gw_view_count(&leaving) * gw_dtype_size(leaving.dtype);
    }
    GW_TRY(gw_device_synchronize(job->device, &job->call));
    team->start_swap(team->data, send, receive, bytes);
    return GW_OK;
}

gw_status gw_halo_finish(const gw_team *team, gw_job *job, gw_halo_exchange *exchange,
                         gw_status status) {
    team->finish_swap(team->data);
    GW_TRY(status);
    for (int side = 0; side < 2; side++)
        if (exchange->has_neighbour[side])
            GW_TRY(gw_stage_finish(job, &exchange->arriving[side], &exchange->halo[side]));
    return GW_OK;
}

void gw_halo_release(gw_halo_exchange *exchange) {
    for (int i = 0; i < 4; i++)
        gw_buffer_release(&exchange->staging[i / 2][i % 2]);
}

/* ---- Results ---- */

void gw_team_range(const gw_team *team, const gw_shared_array *array, int rank, int halo,
                   int64_t range[2]) {
    for (int i = 0; i < 2; i++) {
        const int64_t plane = gw_team_first_plane(team, rank + i, array->grid_planes);
        range[i] =
            gw_clamp(plane + (i ? halo : -halo) - array->first_plane, 0, array->view.shape[0]);
    }
}

gw_status gw_store_planes(gw_job *job, void *whole, int64_t first, const gw_view *planes) {
    const gw_view part = gw_view_planes(whole, first, planes->shape[0]);
    return gw_job_copy(job, planes, &part);
}

static gw_status collect(const gw_team *team, gw_job *job, const gw_shared_array *array,
                         gw_plane_taker *take, void *data, gw_buffer *buffer) {
    const gw_job host = on_host(job);
    const gw_view *view = &array->view;
    const int rank = team ? team->rank : 0, end = team && rank == 0 ? team->ranks : rank + 1;
    const int64_t plane_bytes =
        gw_view_count(view) / view->shape[0] * (int64_t)gw_dtype_size(array->dtype);
    const int64_t most = gw_clamp(COLLECTED_BYTES / plane_bytes, 1, view->shape[0]);
    GW_TRY(gw_buffer_reserve(&host, buffer, most, plane_bytes));
    for (int from = rank; from < end; from++) {
        int64_t range[2];
        gw_team_range(team, array, from, 0, range);
        for (int64_t at = range[0]; at < range[1]; at += most) {
            const gw_view part = gw_view_planes(view, at, gw_min(most, range[1] - at));
            const gw_view dense = gw_view_dense(buffer->data, array->dtype, part.ndim, part.shape);
            if (from == rank)
                GW_TRY(gw_job_copy(job, &part, &dense));
            if (team && from > 0)
                team->send_to_first(team->data, from, dense.data, part.shape[0] * plane_bytes);
            if (rank == 0)
                GW_TRY(take(job, data, at, &dense));
        }
    }
    return GW_OK;
}

gw_status gw_team_collect(const gw_team *team, gw_job *job, const gw_shared_array *array,
                          gw_plane_taker *take, void *data) {
    gw_buffer buffer = {0};
    const gw_status status =
        gw_view_count(&array->view) ? collect(team, job, array, take, data, &buffer) : GW_OK;
    gw_buffer_release(&buffer);
    return status;
}
