/* Processes that share a grid by planes. The library knows them only through this table, which
 * gridwave-mpi fills in. Every process makes the same calls in the same order. None of them fails:
 * if another process has, the call ends this one too. */
#ifndef GW_RUNTIME_TEAM_H
#define GW_RUNTIME_TEAM_H

#include "gridwave/core.h"

typedef struct gw_team {
    int rank, ranks;
    bool takes_gpu_memory; /* in a swap */
    /* Starts trading `bytes` with the ranks before (0) and after (1) this one, in a ring. A side
     * whose pointers are NULL is left out. */
    void (*start_swap)(void *const send[2], void *const receive[2], size_t bytes);
    void (*finish_swap)(void);
    /* `all` receives every rank's `bytes`, in order. */
    void (*gather)(const void *own, void *all, size_t bytes);
    /* Every rank's data becomes the bitwise or of them all. */
    void (*merge_bits)(void *data, size_t bytes);
    /* From rank `from` to rank 0. Only those two take part. */
    void (*send_to_first)(int from, void *data, size_t bytes);
} gw_team;

/* The first of `planes` that is a rank's; for `ranks`, their end. */
static inline int64_t gw_team_first_plane(const gw_team *team, int rank, int64_t planes) {
    return planes * rank / (team ? team->ranks : 1);
}

static inline bool gw_team_is_first(const gw_team *team) {
    return !team || team->rank == 0;
}

/* Whether it is true on any rank. */
static inline bool gw_team_any(const gw_team *team, bool own) {
    if (team)
        team->merge_bits(&own, sizeof own);
    return own;
}

/* Refuses ranks that would have under `least` planes each. */
gw_status gw_team_check_planes(const gw_team *team, int64_t planes, int64_t least);

/* Simulations made in the context from now on are shared by the team, unless it is NULL. */
void gw_context_set_team(gw_context *context, const gw_team *team);

#endif
