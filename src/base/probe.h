/* Lets a test force each GPU kernel in turn and see that it ran, as dav1d's checkasm does by
 * masking instruction sets. Only a test sets a context's probe. */
#ifndef GW_BASE_PROBE_H
#define GW_BASE_PROBE_H

#include <stdbool.h>
#include <string.h>

typedef struct gw_probe {
    const char *const *barred; /* kernels that planners pass over; the list ends with NULL */
    void (*launched)(struct gw_probe *probe, const char *kernel);
} gw_probe;

static inline bool gw_probe_bars(const gw_probe *probe, const char *kernel) {
    for (int i = 0; probe && probe->barred[i]; i++)
        if (strcmp(probe->barred[i], kernel) == 0)
            return true;
    return false;
}

static inline void gw_probe_launched(gw_probe *probe, const char *kernel) {
    if (probe)
        probe->launched(probe, kernel);
}

#endif
