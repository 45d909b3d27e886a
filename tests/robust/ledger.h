/* Counts the library's allocations on both devices, and fails a chosen one. The linker sends them
 * here with --wrap, so those of libc and the CUDA runtime are left alone. */
#ifndef GW_TESTS_LEDGER_H
#define GW_TESTS_LEDGER_H

#include <stdbool.h>

/* Allocations that have not been released. */
long ledger_held(void);

/* Fails the allocation that comes after `count` more. */
void ledger_fail_after(long count);

/* Calls that off, and tells whether it had happened. */
bool ledger_stop_failing(void);

#endif
