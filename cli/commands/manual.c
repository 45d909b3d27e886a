/* The manual page and the shell completion, written from the command tables. */
#include "framework/state.h"

/* Text as troff must have it, and a line end. */
static void print_troff(const char *text) {
    fputs("\\&", stdout);
    for (; *text; text++) {
        if (*text == '-' || *text == '\\')
            putchar('\\');
        putchar(*text == '\\' ? 'e' : *text);
    }
    putchar('\n');
}

static void print_options(const cli_command *command, int first, int end) {
    for (int i = first; i < end; i++) {
        const cli_option *option = cli_option_at(command, i);
        char flag[128];
        (void)snprintf(flag, sizeof flag, "--%s %s", option->name,
                       option->value ? option->value : "");
        puts(".TP\n.B");
        print_troff(flag);
        print_troff(option->help);
    }
}

static int count_options(const cli_command *command) {
    int count = 0;
    while (cli_option_at(command, count))
        count++;
    return count;
}

static gw_status write_manual(cli_run *run) {
    const cli_command plain = {0};
    const int common = count_options(&plain);
    if (run->json)
        return CLI_USAGE(run, "manual prints troff, so it has no --json");
    printf(".TH GRIDWAVE 1 \"\" \"gridwave %s\"\n.SH NAME\n"
           "gridwave \\- histograms, convolution, warps, stencils and waves on CPU and GPU\n"
           ".SH SYNOPSIS\n.B gridwave\n.I command\n[\\fIarguments\\fR]\n.SH COMMANDS\n",
           gw_version());
    for (int i = 0; i < cli_command_count; i++) {
        const cli_command *command = cli_commands[i];
        printf(".SS gridwave %s", command->name);
        for (int j = 0; j < CLI_MAX_OPERANDS && command->operands[j]; j++)
            printf(" %s", command->operands[j]);
        putchar('\n');
        print_troff(command->details);
        print_options(command, 0, count_options(command) - common);
        puts(".PP\n.EX");
        print_troff(command->example);
        puts(".EE");
    }
    puts(".SH FLAGS OF EVERY COMMAND");
    print_options(&plain, 0, common);
    puts(".SH EXIT STATUS\n0 on success, 1 for a failed run, 2 for wrong usage.\n"
         "A failed run leaves existing files as they were.");
    return GW_OK;
}

static gw_status write_completion(cli_run *run) {
    if (run->json)
        return CLI_USAGE(run, "completion prints a script, so it has no --json");
    fputs("_gridwave() {\n  local word=${COMP_WORDS[COMP_CWORD]} words=\n"
          "  if ((COMP_CWORD == 1)); then\n    words='--help --version",
          stdout);
    for (int i = 0; i < cli_command_count; i++)
        printf(" %s", cli_commands[i]->name);
    puts("'\n  elif [[ $word == -* ]]; then\n    case ${COMP_WORDS[1]} in");
    for (int i = 0; i < cli_command_count; i++) {
        printf("      %s) words='", cli_commands[i]->name);
        for (int j = 0; j < count_options(cli_commands[i]); j++)
            printf("%s--%s", j ? " " : "", cli_option_at(cli_commands[i], j)->name);
        puts("' ;;");
    }
    puts("    esac\n  fi\n  mapfile -t COMPREPLY < <(compgen -W \"$words\" -- \"$word\")\n}\n"
         "complete -o default -F _gridwave gridwave");
    return GW_OK;
}

const cli_command cli_manual_command = {
    .name = "manual",
    .summary = "print the manual page",
    .details = "Prints the manual page, as troff.",
    .example = "gridwave manual | man -l -",
    .run = write_manual,
};

const cli_command cli_completion_command = {
    .name = "completion",
    .summary = "print the script that completes commands and flags in Bash",
    .details = "Prints the script that completes commands and flags in Bash.",
    .example = "source <(gridwave completion)",
    .run = write_completion,
};
