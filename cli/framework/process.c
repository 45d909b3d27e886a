#include "framework/process.h"

#ifdef _WIN32
#include <stdlib.h>
#include <windows.h>

int _dowildcard = -1; /* its shells leave *.tif to the program, whose start-up reads this */

static UINT earlier_code_page;

static void restore_console(void) {
    SetConsoleOutputCP(earlier_code_page);
}

/* Text is UTF-8, and the progress bar uses an escape sequence. */
void cli_prepare_process(void) {
    HANDLE errors = GetStdHandle(STD_ERROR_HANDLE);
    DWORD mode;
    earlier_code_page = GetConsoleOutputCP();
    if (earlier_code_page && atexit(restore_console) == 0)
        SetConsoleOutputCP(CP_UTF8);
    if (GetConsoleMode(errors, &mode))
        SetConsoleMode(errors, mode | ENABLE_VIRTUAL_TERMINAL_PROCESSING);
}

cli_handler *cli_signal_handler(int number) {
    cli_handler *handler = signal(number, SIG_IGN);
    signal(number, handler);
    return handler;
}

void cli_catch_once(int number, cli_handler *handler) {
    signal(number, handler);
}

int cli_machine_cores(void) {
    return (int)GetActiveProcessorCount(ALL_PROCESSOR_GROUPS);
}

#else
#include <unistd.h>

void cli_prepare_process(void) {
    (void)signal(SIGXFSZ, SIG_IGN); /* a size limit then fails the write, which cleans up */
}

cli_handler *cli_signal_handler(int number) {
    struct sigaction now;
    return sigaction(number, NULL, &now) == 0 ? now.sa_handler : SIG_ERR;
}

void cli_catch_once(int number, cli_handler *handler) {
    const struct sigaction once = {.sa_handler = handler, .sa_flags = SA_RESTART | SA_RESETHAND};
    sigaction(number, &once, NULL);
}

int cli_machine_cores(void) {
    return (int)sysconf(_SC_NPROCESSORS_ONLN);
}

#endif
