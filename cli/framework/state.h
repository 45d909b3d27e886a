/* The framework's own side of a run. Commands use command.h alone. */
#ifndef GW_CLI_STATE_H
#define GW_CLI_STATE_H

#include "framework/command.h"

#include <pthread.h>
#include <stdatomic.h>

typedef struct cli_mapped cli_mapped;
typedef struct cli_place cli_place;

typedef struct cli_flag {
    const cli_option *option;
    const char *value;
} cli_flag;

struct cli_owned {
    void *thing;
    void (*release)(void *thing);
    struct cli_owned *earlier;
};

/* A plan, and what it was made for. */
typedef struct cli_kept {
    void *plan;
    void (*release)(void *plan);
    gw_image input; /* its values and metadata may be gone */
    gw_spacing spacing[GW_MAX_AXES];
    gw_alpha alpha;
    gw_dtype output;
    const gw_context *context;
} cli_kept;

typedef struct cli_state {
    cli_flag *flags;
    int flag_count;
    bool wants_help, wrong_usage;
    int host_rank, host_ranks; /* this process's place among its team's on this machine */
    cli_owned *owned;
    char *history; /* the command line, as far as it decides the result */
    cli_place *places;
    int place_count;

    int file, files;   /* under --output-dir: the one in hand, from 1, and their number */
    bool blames_input; /* a failure now would be that file's, and not the command line's */
    cli_kept kept;

    gw_box box;    /* of the input that was last read, in its file */
    gw_view input; /* the same one's shape */

    FILE *json; /* gathers the object in `json_text`; or stdout, once nothing can fail */
    char *json_text;
    size_t json_bytes;
    bool json_needs_comma;

    double progress_started, progress_done;
    bool bar_drawn;

    gw_context *budgeted; /* of cli_set_budget() */
    size_t budget;        /* 0 for none */
    size_t claimed;       /* of it, by an input that is not mapped */
    cli_mapped *mapped;
    pthread_t evictor;
    bool evictor_runs;
    atomic_bool evictor_stops;
} cli_state;

/* ---- main.c ---- */

extern const cli_command *const cli_commands[];
extern const int cli_command_count;

/* ---- arguments.c ---- */

/* The command's own options and then the shared ones; NULL past the last. */
const cli_option *cli_option_at(const cli_command *command, int index);

/* The arguments after the command's name. */
gw_status cli_parse_arguments(cli_run *run, int count, char **arguments);

/* Keeps, of the candidates offered to it, the one that `typed` is most likely a slip for. */
typedef struct cli_guess {
    const char *typed;
    const char *best; /* NULL if none is near */
    int distance;
} cli_guess;

void cli_guess_offer(cli_guess *guess, const char *candidate);

/* ---- help.c ---- */

void cli_print_overview(void);
void cli_print_help(const cli_command *command);

/* ---- run.c ---- */

/* Parses and runs a command, and releases all that it acquired. */
gw_status cli_execute(cli_run *run, int count, char **arguments);

/* ---- batch.c ---- */

bool cli_takes_batches(const cli_command *command);
gw_status cli_run_batch(cli_run *run);
void cli_drop_plan(cli_state *state);

/* ---- context.c ---- */

gw_status cli_context_from_flags(cli_run *run);

/* Replaces the run's context, once, by one with this budget. */
gw_status cli_set_budget(cli_run *run, size_t bytes);

/* ---- paths.c ---- */

/* Wrong usage if an output that the command line names is an input or another output. */
gw_status cli_check_paths(cli_run *run);

/* The same for all the files of a batch. `outputs` has a row for each input: its OUT, and then for
 * each flag a path or NULL. */
gw_status cli_check_batch_paths(cli_run *run, const char *const *outputs);

/* ---- budget.c and mapped.c ---- */

size_t cli_view_bytes(const gw_view *view);
size_t cli_least_mapped_bytes(const cli_run *run);

/* Refuses a file's array, which cannot be mapped, if the memory does not hold it. */
gw_status cli_claim_memory(cli_run *run, const char *path, const gw_view *view);

/* Keeps a mapped array from staying resident. The run owns its `output`, which may be NULL. */
gw_status cli_watch_mapped(cli_run *run, const gw_view *view, gw_output *output);

/* The output that `view` lies in, for the caller to commit; or NULL. */
gw_output *cli_take_mapped(cli_run *run, const gw_view *view);

/* ---- report.c, json.c and progress.c ---- */

gw_note_fn cli_pass_note; /* to cli_note(); its data is the run */
gw_status cli_json_begin(cli_run *run);
gw_status cli_json_end(cli_run *run, bool print);

/* Takes back what followed a mark, which was set after a member. */
int64_t cli_json_mark(cli_run *run);
void cli_json_undo(cli_run *run, int64_t mark);

int cli_progress_draw(void *data, double done);
void cli_progress_clear(cli_state *state);

/* Prints "gridwave: " and the text as one line on standard error. */
void cli_print_line(const char *label, const char *text);

/* The same in the course of a run. In a batch, the line says which file it is about. */
void cli_say(cli_run *run, const char *label, const char *text);

#endif
