/* The processes that run a command: one in gridwave (alone.c), any number in gridwave-mpi. */
#ifndef GW_CLI_TEAM_H
#define GW_CLI_TEAM_H

#include "gridwave/stencil.h"
#include "runtime/team.h"
#include "state.h"

void cli_team_begin(int *argc, char ***argv);

/* NULL for a single process. */
const gw_team *cli_team(void);

/* This process's place among those on its machine. */
void cli_team_on_host(int *rank, int *ranks);

/* Prints the message of a failure, once for all processes, and returns the exit status. */
int cli_team_end(int exit_status);

/* gw_stencil() by the team (stencil_team.c). Only rank 0 has the output's data. */
gw_status cli_team_stencil(cli_run *run, const gw_view *input, const gw_view *table, int64_t steps,
                           const gw_view *output, const gw_stencil_options *options);

#endif
