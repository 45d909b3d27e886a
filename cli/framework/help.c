/* --help, written from the command tables. */
#include "framework/state.h"

#include <string.h>

enum {
    WIDTH = 80,
    HELP_COLUMN = 26
};

/* Continues a line that has reached `column`, breaking between words, and ends it. */
static void print_wrapped(const char *text, int column, int indent) {
    while (*text) {
        const int length = (int)strcspn(text, " ");
        if (column > indent && column + 1 + length >= WIDTH)
            column = printf("\n%*s", indent, "") - 1;
        else if (column > indent)
            column += printf(" ");
        column += printf("%.*s", length, text);
        text += length + strspn(text + length, " ");
    }
    putchar('\n');
}

static void print_entry(int column, const char *text, int indent) {
    if (column + 2 > indent)
        column = printf("\n") - 1;
    printf("%*s", indent - column, "");
    print_wrapped(text, indent, indent);
}

void cli_print_overview(void) {
    puts("Usage: gridwave COMMAND [ARGUMENTS]\n\n"
         "Histograms, convolution, warps, stencils and waves on images, stacks and\n"
         "volumes, on the CPU or an NVIDIA GPU.\n\nCommands:");
    for (int i = 0; i < cli_command_count; i++)
        print_entry(printf("  %s", cli_commands[i]->name), cli_commands[i]->summary, 15);
    puts("\ngridwave COMMAND --help gives its flags and an example.");
}

void cli_print_help(const cli_command *command) {
    printf("Usage: gridwave %s", command->name);
    for (int i = 0; i < CLI_MAX_OPERANDS && command->operands[i]; i++)
        printf(" %s", command->operands[i]);
    puts(" [FLAGS]");
    if (cli_takes_batches(command))
        printf("       gridwave %s IN... --output-dir DIR [FLAGS]\n", command->name);
    putchar('\n');
    print_wrapped(command->details, 0, 0);
    puts("\nFlags:");
    const cli_option *option;
    for (int i = 0; (option = cli_option_at(command, i)); i++)
        print_entry(printf("  --%s %s", option->name, option->value ? option->value : ""),
                    option->help, HELP_COLUMN);
    fputs("\nExample:\n  ", stdout);
    for (const char *at = command->example; *at; at++)
        printf(*at == '\n' ? "%c  " : "%c", *at);
    putchar('\n');
}
