/* The rank filters' kernels for cells of 16 bits. */
#define GW_KEY_BITS 16
#include "rank/cpu/kernels.h"
