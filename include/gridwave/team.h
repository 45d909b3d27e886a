/* A team is a set of processes (ranks) that share one grid, each holding a slab of its planes.
 * The library reaches the others only through this table, so it needs no MPI of its own:
 * gridwave-mpi fills the table in and passes it in the options of a stencil or a wave.
 *
 * Every rank makes the same library calls in the same order, on the same kind of device, with the
 * same inputs, of which it reads only its own slab. A call that fails on one rank leaves the others
 * waiting, so that rank must then end them all. For the same reason no callback returns a failure.
 */
#ifndef GRIDWAVE_TEAM_H
#define GRIDWAVE_TEAM_H

#include "gridwave/core.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct gw_team {
    size_t size;
    int rank, ranks;
    bool takes_gpu_memory; /* in a swap; the other callbacks get only host memory */
    void *data;            /* each callback's first argument, such as a communicator */
    /* Starts trading `bytes` with the ranks before (0) and after (1) this one, in a ring. A side
     * whose pointers are NULL is left out. */
    void (*start_swap)(void *data, void *const send[2], void *const receive[2], size_t bytes);
    void (*finish_swap)(void *data);
    /* `all` receives every rank's `bytes`, in order. */
    void (*gather)(void *data, const void *own, void *all, size_t bytes);
    /* Every rank's `bits` become the bitwise or of them all. */
    void (*merge_bits)(void *data, void *bits, size_t bytes);
    /* From rank `from`, which is not 0, to rank 0. Only those two take part. */
    void (*send_to_first)(void *data, int from, void *values, size_t bytes);
} gw_team;

/* In these two, NULL is a process that works alone. */

/* Whether this is rank 0, which receives the results. */
static inline bool gw_team_is_first(const gw_team *team) {
    return !team || team->rank == 0;
}

/* Whether `own` is true on any rank. It waits for them all. */
static inline bool gw_team_any(const gw_team *team, bool own) {
    if (team)
        team->merge_bits(team->data, &own, sizeof own);
    return own;
}

#ifdef __cplusplus
}
#endif

#endif
