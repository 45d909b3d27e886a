/* Splitting a command line into operands and flags. */
#include "framework/state.h"

#include <ctype.h>
#include <string.h>

enum {
    /* Tables that go by the operands. */
    WRITES = 1 << 8,
    BATCHES = 1 << 9
};

static const struct {
    unsigned table; /* 0 for every command */
    cli_option option;
} shared_options[] = {
    {CLI_AXES,
     {"axes", "A,B",
      "the axes to work along, as numbers from 0 or letters such as YX; the others are layers",
      .kind = CLI_SETTING}},
    {CLI_DTYPE,
     {"dtype", "TYPE",
      "the output's type, such as uint8, uint16 or float32; integers are rounded and saturated, "
      "never rescaled",
      .kind = CLI_SETTING}},
    {CLI_PREVIEW,
     {"preview", "FILE",
      "also draw the middle layer, with its contrast stretched, in this PNG file",
      .kind = CLI_OUTPUT}},
    {WRITES, {"compress", NULL, "write an HDF5 output in compressed chunks", .kind = CLI_MANNER}},
    {BATCHES,
     {"output-dir", "DIR",
      "take any number of inputs and no OUT, and write each under its own name in this folder; "
      "other outputs get the input's name in front",
      .kind = CLI_MANNER}},
    {BATCHES,
     {"extension", "EXT",
      "with --output-dir, write this format, such as tif (default: the input's)",
      .kind = CLI_MANNER}},
    {CLI_READS,
     {"crop", "Z0:Z1,Y0:Y1,X0:X1",
      "read only this box of the last axes in space, from 0 and without the ends; a letter picks "
      "any axis, as in T=0:10,C=1",
      .kind = CLI_SETTING}},
    {CLI_READS,
     {"part", "NAME|N",
      "the FITS extension, OME series or HDF5 dataset to read; gridwave info lists them",
      .kind = CLI_SETTING}},
    {CLI_READS,
     {"layout", "AXES",
      "name the input's axes, such as TCYX or XZ: T time, Z depth, C channel, Y row, X column, S "
      "colour sample",
      .kind = CLI_SETTING}},
    {CLI_READS,
     {"raw-shape", "N,N", "the shape of an input without a header, slowest axis first",
      .kind = CLI_SETTING}},
    {CLI_READS,
     {"raw-dtype", "TYPE", "its type; add be for big-endian, as in uint16be", .kind = CLI_SETTING}},
    {CLI_READS,
     {"memory", "SIZE",
      "work within this much, such as 512M or 4G, going through large files in pieces (default: "
      "$GRIDWAVE_MEMORY, else what is free)",
      .kind = CLI_MANNER}},
    {0,
     {"device", "NAME", "auto, cpu, cuda or cuda:N (default: $GRIDWAVE_DEVICE, else auto)",
      .kind = CLI_MANNER}},
    {0,
     {"threads", "N", "CPU threads (default: $OMP_NUM_THREADS, else the cores that it may use)",
      .kind = CLI_MANNER}},
    {0, {"quiet", NULL, "print no notes and no progress bar", .kind = CLI_MANNER}},
    {0, {"json", NULL, "print the result as one JSON object", .kind = CLI_MANNER}},
    {0, {"help", NULL, "show this help", .kind = CLI_MANNER}},
};

const cli_option *cli_option_at(const cli_command *command, int index) {
    for (const cli_option *option = command->options; option && option->name; option++)
        if (index-- == 0)
            return option;
    const unsigned tables = command->shared |
                            (command->operands[1] || command->joins_inputs ? WRITES : 0) |
                            (cli_takes_batches(command) ? BATCHES : 0);
    for (int i = 0; i < GW_COUNT_OF(shared_options); i++)
        if ((!shared_options[i].table || shared_options[i].table & tables) && index-- == 0)
            return &shared_options[i].option;
    return NULL;
}

enum {
    LONGEST_WORD = 32
};

/* Letters added, dropped, changed or swapped with a neighbour. */
static int edit_distance(const char *a, int a_length, const char *b, int b_length) {
    int cost[LONGEST_WORD + 1][LONGEST_WORD + 1] = {{0}};
    for (int i = 0; i <= a_length; i++) {
        for (int j = 0; j <= b_length; j++) {
            int64_t best = i + j;
            if (i > 0 && j > 0)
                best = gw_min(gw_min(cost[i - 1][j], cost[i][j - 1]) + 1,
                              cost[i - 1][j - 1] + (tolower((unsigned char)a[i - 1]) != b[j - 1]));
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                best = gw_min(best, cost[i - 2][j - 2] + 1);
            cost[i][j] = (int)best;
        }
    }
    return cost[a_length][b_length];
}

void cli_guess_offer(cli_guess *guess, const char *candidate) {
    const int typed = (int)gw_min((int64_t)strcspn(guess->typed, "="), LONGEST_WORD);
    const int length = (int)strnlen(candidate, LONGEST_WORD);
    const bool shortened = typed >= 3 && strncmp(guess->typed, candidate, typed) == 0;
    const int distance = shortened ? 1 : edit_distance(guess->typed, typed, candidate, length);
    if (distance <= (length + 2) / 3 && (!guess->best || distance < guess->distance)) {
        guess->best = candidate;
        guess->distance = distance;
    }
}

static gw_status find_option(cli_run *run, const char *argument, const cli_option **found) {
    const size_t dashes = strspn(argument, "-");
    const int length = (int)strcspn(argument, "=");
    const char *command = run->command->name;
    cli_guess guess = {.typed = argument + dashes};
    for (int i = 0; (*found = cli_option_at(run->command, i)); i++) {
        const char *name = (*found)->name;
        if (dashes == 2 && strlen(name) == length - dashes &&
            strncmp(name, guess.typed, length - dashes) == 0)
            return GW_OK;
        cli_guess_offer(&guess, name);
    }
    if (guess.best)
        return CLI_USAGE(run, "%s has no flag %.*s; did you mean --%s?", command, length, argument,
                         guess.best);
    return CLI_USAGE(run, "%s has no flag %.*s; gridwave %s --help lists them", command, length,
                     argument, command);
}

/* Reads the flag at `*at`, moving on to its value if that is the next argument. */
static gw_status read_flag(cli_run *run, int count, char **arguments, int *at) {
    const cli_option *option;
    GW_TRY(find_option(run, arguments[*at], &option));
    const char *equals = strchr(arguments[*at], '=');
    const char *value = equals ? equals + 1 : "";
    if (!option->value && equals)
        return CLI_USAGE(run, "--%s takes no value", option->name);
    if (option->value && !equals && *at + 1 < count && strncmp(arguments[*at + 1], "--", 2) != 0)
        value = arguments[++*at];
    if (option->value && !*value)
        return CLI_USAGE(run, "--%s needs a value: %s", option->name, option->value);
    if (option->value && !option->repeats && cli_text(run, option->name))
        return CLI_USAGE(run, "--%s is given twice", option->name);
    run->state->flags[run->state->flag_count++] = (cli_flag){option, value};
    return GW_OK;
}

static bool asks_for_help(int count, char **arguments) {
    for (int i = 0; i < count && strcmp(arguments[i], "--") != 0; i++)
        if (strcmp(arguments[i], "--help") == 0 || strcmp(arguments[i], "-h") == 0)
            return true;
    return false;
}

static gw_status refuse_extra(cli_run *run, const char *argument) {
    return CLI_USAGE(
        run, "\"%s\" is one argument too many for %s; %sa list takes commas and no spaces",
        argument, run->command->name,
        cli_takes_batches(run->command) ? "several inputs need --output-dir DIR, and " : "");
}

/* Sorts the `count` paths in the run's `inputs` into inputs and operands. */
static gw_status take_operands(cli_run *run, int count) {
    const cli_command *command = run->command;
    const bool batch = cli_takes_batches(command) && cli_text(run, "output-dir");
    const bool many = batch || command->joins_inputs;
    const int wanted = many ? 1 : !!command->operands[0] + !!command->operands[1];
    if (count > wanted && !many)
        return refuse_extra(run, run->inputs[wanted]);
    if (count < wanted)
        return CLI_USAGE(run, "%s needs %s; gridwave %s --help has an example", command->name,
                         command->operands[count], command->name);
    if (cli_takes_batches(command) && !batch && cli_text(run, "extension"))
        return CLI_USAGE(run, "--extension goes with --output-dir; OUT has its own");
    for (int i = 0; i < wanted; i++)
        run->operands[i] = run->inputs[i];
    run->input_count = many ? count : count > 0;
    run->state->files = batch ? count : 0;
    if (!command->joins_inputs)
        return GW_OK;
    run->operands[1] = cli_text(run, "output");
    return cli_require(run, "output");
}

gw_status cli_parse_arguments(cli_run *run, int count, char **arguments) {
    run->state->wants_help = asks_for_help(count, arguments);
    if (run->state->wants_help)
        return GW_OK;
    run->state->flags = cli_allocate(run, count, sizeof *run->state->flags);
    run->inputs = cli_allocate(run, count, sizeof *run->inputs);
    if (!run->state->flags || !run->inputs)
        return GW_ERROR_MEMORY;
    int paths = 0;
    bool flags_ended = false;
    for (int at = 0; at < count; at++) {
        const char *argument = arguments[at];
        if (!flags_ended && strcmp(argument, "--") == 0)
            flags_ended = true;
        else if (!flags_ended && argument[0] == '-' && argument[1])
            GW_TRY(read_flag(run, count, arguments, &at));
        else
            run->inputs[paths++] = argument;
    }
    return take_operands(run, paths);
}
