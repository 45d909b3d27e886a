/* The rank filters' kernels for cells of 64 bits. */
#define GW_KEY_BITS 64
#include "rank/cpu/kernels.h"
