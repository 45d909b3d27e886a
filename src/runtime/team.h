/* Domain decomposition by planes, for any operation that a team shares: who owns which planes,
 * the halo exchange, and collecting a result. A NULL team is one process that owns them all. */
#ifndef GW_RUNTIME_TEAM_H
#define GW_RUNTIME_TEAM_H

#include "gridwave/team.h"
#include "runtime/job.h"

/* Checks a caller's team and copies it. For none, or a team of one, the copy is zeroed. */
gw_status gw_team_read(const gw_team *given, gw_team *copy);

/* The first of `planes` that is a rank's; for `ranks`, their end. */
static inline int64_t gw_team_first_plane(const gw_team *team, int rank, int64_t planes) {
    return planes * rank / (team ? team->ranks : 1);
}

/* Refuses ranks that would have under `least` planes each. */
gw_status gw_team_check_planes(const gw_team *team, int64_t planes, int64_t least);

/* A range of the first axis. It may start outside the view, as plane 0 does for most ranks. */
gw_view gw_view_planes(const gw_view *view, int64_t first, int64_t count);

/* The caller sets the views before each exchange, dense and of one size. The rest starts zeroed. */
typedef struct gw_halo_exchange {
    gw_view edge[2], halo[2]; /* for each side: what leaves, and where its answer goes */
    bool has_neighbour[2];
    gw_view arriving[2];
    gw_buffer staging[2][2]; /* on the host, where the team cannot reach the GPU */
} gw_halo_exchange;

/* Between these the planes travel, and other work can go on. If the first succeeds the second must
 * follow; it is given the status of that other work, and passes a failure on. */
gw_status gw_halo_start(const gw_team *team, gw_job *job, gw_halo_exchange *exchange);
gw_status gw_halo_finish(const gw_team *team, gw_job *job, gw_halo_exchange *exchange,
                         gw_status status);
void gw_halo_release(gw_halo_exchange *exchange);

/* An array whose first axis runs along a grid's planes. Each rank touches only its own. */
typedef struct gw_shared_array {
    gw_view view;
    gw_dtype dtype;                   /* in which its values travel */
    int64_t first_plane, grid_planes; /* its place in the grid, and the grid's length */
} gw_shared_array;

/* The range along the array's first axis that a rank owns, widened by `halo`. */
void gw_team_range(const gw_team *team, const gw_shared_array *array, int rank, int halo,
                   int64_t range[2]);

/* Takes the planes from `first` on, as a dense host array that it may change. */
typedef gw_status gw_plane_taker(gw_job *job, void *data, int64_t first, const gw_view *planes);

/* The taker that stores them in the gw_view at `whole`. */
gw_status gw_store_planes(gw_job *job, void *whole, int64_t first, const gw_view *planes);

/* Hands an array to `take` on rank 0, in order, a few planes at a time. */
gw_status gw_team_collect(const gw_team *team, gw_job *job, const gw_shared_array *array,
                          gw_plane_taker *take, void *data);

#endif
