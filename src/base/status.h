/* Failing, and the checks that every front end makes. */
#ifndef GW_BASE_STATUS_H
#define GW_BASE_STATUS_H

#include "base/inline.h"
#include "gridwave/core.h"

/* Sets the message and yields the status, in a form that static analysis can see is not GW_OK.
 * A message names the argument, its value and what is allowed. */
#define GW_FAIL(status, ...) (gw_error_set((status), __VA_ARGS__), (status))

/* Returns from the caller on failure. */
#define GW_TRY(call)                                                                               \
    do {                                                                                           \
        const gw_status tried = (call);                                                            \
        if (tried != GW_OK)                                                                        \
            return tried;                                                                          \
    } while (0)

#define GW_REQUIRE(pointer)                                                                        \
    do {                                                                                           \
        if (!(pointer))                                                                            \
            return GW_FAIL(GW_ERROR_VALUE, "%s must not be NULL", #pointer);                       \
    } while (0)

GW_BEGIN_C

/* Copies a caller's options struct, which may be NULL or come from another release, into a full
 * one of `size` bytes. Fields the caller lacks become 0; unknown fields must be 0. */
gw_status gw_options_read(const char *name, const void *given, void *full, size_t size);

/* Finds `text` among `count` names, skipping NULL ones. The failure lists them. */
gw_status gw_name_find(const char *argument, const char *text, const char *const *names, int count,
                       int *index);

/* a * b for sizes, or GW_ERROR_MEMORY if that passes 2^62. */
gw_status gw_size_product(int64_t a, int64_t b, int64_t *product);

GW_END_C

#endif
