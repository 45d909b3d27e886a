/* The vector code of combining's CPU back end. */
#ifndef GW_COMBINE_CPU_CPU_H
#define GW_COMBINE_CPU_CPU_H

#include "combine/backend.h"
#include "cpu/isa.h"

GW_REAL_DECLARE(gw_combine_backend, gw_combine_columns);

#endif
