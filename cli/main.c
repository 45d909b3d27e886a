/* The list of commands, and the exit status: 0, 1 for a failed run, 2 for wrong usage. */
#include "framework/process.h"
#include "framework/ranks.h"

#include <string.h>

#define EACH_COMMAND(DO)                                                                           \
    DO(devices)                                                                                    \
    DO(selftest)                                                                                   \
    DO(info)                                                                                       \
    DO(convert)                                                                                    \
    DO(histogram)                                                                                  \
    DO(contrast)                                                                                   \
    DO(convolve)                                                                                   \
    DO(deconvolve)                                                                                 \
    DO(filter)                                                                                     \
    DO(warp)                                                                                       \
    DO(align)                                                                                      \
    DO(stack)                                                                                      \
    DO(label)                                                                                      \
    DO(distance)                                                                                   \
    DO(stencil)                                                                                    \
    DO(wave)                                                                                       \
    DO(gradient)                                                                                   \
    DO(manual)                                                                                     \
    DO(completion)

#define DECLARE(name) extern const cli_command cli_##name##_command;
#define LIST(name) &cli_##name##_command,

EACH_COMMAND(DECLARE)
const cli_command *const cli_commands[] = {EACH_COMMAND(LIST)};
const int cli_command_count = GW_COUNT_OF(cli_commands);

static gw_status find_command(cli_run *run, const char *name) {
    cli_guess guess = {.typed = name};
    for (int i = 0; i < cli_command_count; i++) {
        if (strcmp(cli_commands[i]->name, name) == 0) {
            run->command = cli_commands[i];
            return GW_OK;
        }
        cli_guess_offer(&guess, cli_commands[i]->name);
    }
    if (guess.best)
        return CLI_USAGE(run, "there is no command \"%s\"; did you mean %s?", name, guess.best);
    if (name[0] == '-')
        return CLI_USAGE(run, "the command comes before %s; gridwave --help lists them", name);
    return CLI_USAGE(run, "there is no command \"%s\"; gridwave --help lists them", name);
}

static gw_status dispatch(cli_run *run, int count, char **arguments) {
    if (count == 0)
        return CLI_USAGE(run, "give a command; gridwave --help lists them");
    const char *first = arguments[0];
    if (strcmp(first, "--version") == 0) {
        printf("gridwave %s\n", gw_version());
    } else if (strcmp(first, "--help") != 0 && strcmp(first, "-h") != 0 &&
               strcmp(first, "help") != 0) {
        GW_TRY(find_command(run, first));
        return cli_execute(run, count - 1, arguments + 1);
    } else if (count == 1) {
        cli_print_overview();
    } else {
        GW_TRY(find_command(run, arguments[1]));
        cli_print_help(run->command);
    }
    return GW_OK;
}

int main(int argc, char **argv) {
    cli_state state = {0};
    cli_run run = {.state = &state};
    cli_ranks_begin(&run, &argc, &argv);
    cli_prepare_process();
    gw_status status = dispatch(&run, argc - 1, argv + 1);
    if (status == GW_OK && (fflush(stdout) != 0 || ferror(stdout)))
        status = GW_FAIL(GW_ERROR_FILE, "standard output could not be written");
    return cli_ranks_end(status == GW_OK ? 0 : state.wrong_usage ? 2 : 1);
}
