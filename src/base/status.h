/* Failing, and the checks that every front end makes. */
#ifndef GW_BASE_STATUS_H
#define GW_BASE_STATUS_H

#include "base/inline.h"
#include "gridwave/support.h"

GW_BEGIN_C

/* Finds `text` among `count` names, skipping NULL ones. The failure lists them. */
gw_status gw_name_find(const char *argument, const char *text, const char *const *names, int count,
                       int *index);

/* a * b for sizes, or GW_ERROR_MEMORY if that passes 2^62. */
gw_status gw_size_product(int64_t a, int64_t b, int64_t *product);

GW_END_C

#endif
