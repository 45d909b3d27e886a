/* Index arithmetic. */
#ifndef GW_BASE_INTEGER_H
#define GW_BASE_INTEGER_H

#include "gridwave/support.h"

#endif
