/* The process's console and signals, on Linux and Windows. */
#ifndef CLI_PROCESS_H
#define CLI_PROCESS_H

#include <signal.h>

#ifdef _WIN32
#define CLI_HANG_UP SIGBREAK /* which closing the console sends too */
#else
#define CLI_HANG_UP SIGHUP
#endif

typedef void cli_handler(int number);

/* First of all. */
void cli_prepare_process(void);

cli_handler *cli_signal_handler(int number);

/* The signal after this one has its usual effect. */
void cli_catch_once(int number, cli_handler *handler);

/* With those that the process may not run on. */
int cli_machine_cores(void);

#endif
