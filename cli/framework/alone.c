/* The ordinary tool's one process. */
#include "framework/ranks.h"

void cli_ranks_begin(cli_run *run, int *argc, char ***argv) {
    (void)run;
    (void)argc;
    (void)argv;
}

int cli_ranks_end(int exit_status) {
    if (exit_status)
        cli_print_line("", gw_last_error());
    return exit_status;
}
