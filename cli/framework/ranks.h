/* The processes that run a command: one in gridwave (alone.c), any number in gridwave-mpi (mpi/).
 */
#ifndef GW_CLI_RANKS_H
#define GW_CLI_RANKS_H

#include "framework/state.h"

/* Sets the run's team and its place on this machine, unless the process is alone. */
void cli_ranks_begin(cli_run *run, int *argc, char ***argv);

/* Prints the message of a failure, once for all processes, and returns the exit status. */
int cli_ranks_end(int exit_status);

#endif
