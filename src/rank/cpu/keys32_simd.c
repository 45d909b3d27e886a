/* The rank filters' kernels for cells of 32 bits. */
#define GW_KEY_BITS 32
#include "rank/cpu/kernels.h"
