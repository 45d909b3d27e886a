/* The rank filters' kernels for cells of 8 bits. */
#define GW_KEY_BITS 8
#include "rank/cpu/kernels.h"
