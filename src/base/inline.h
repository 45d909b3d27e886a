/* Lets one definition serve C, and CUDA on both host and device. */
#ifndef GW_BASE_INLINE_H
#define GW_BASE_INLINE_H

#include "gridwave/support.h" /* GW_INLINE */

#ifdef __cplusplus
#define GW_BEGIN_C extern "C" {
#define GW_END_C }
#else
#define GW_BEGIN_C
#define GW_END_C
#endif

#endif
