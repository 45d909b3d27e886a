/* The parts of the tile loader that do not depend on the instruction set. */
#include "cpu/tile.h"

#include <stdlib.h>

void gw_store_fence(void) {
#ifdef __x86_64__
    __builtin_ia32_sfence();
#endif
}

gw_prefetch gw_prefetch_aim(const gw_stack *stack, const char *layer, const gw_box *box,
                            int64_t parts) {
    gw_prefetch fetch = {.corner = layer, .run_bytes = 1, .runs = 1, .parts = parts};
    int64_t count[4] = {gw_max(box->layers, 1)}, stride[4] = {gw_stack_layer_step(stack)};
    for (int axis = GW_Z; axis <= GW_X; axis++) {
        const int64_t first = gw_max(box->origin[axis], 0);
        count[axis + 1] = gw_min(box->origin[axis] + box->size[axis], stack->size[axis]) - first;
        stride[axis + 1] = stack->stride[axis];
        if (count[axis + 1] <= 0)
            return (gw_prefetch){0};
        fetch.corner += first * stack->stride[axis];
    }
    int outer = 0;
    for (int i = 0; i < 4; i++) {
        const int64_t step = llabs(stride[i]);
        fetch.corner += gw_min(stride[i], 0) * (count[i] - 1);
        if (step <= GW_LINE_BYTES || count[i] == 1) {
            fetch.run_bytes += step * (count[i] - 1);
        } else if (outer < 3) {
            fetch.runs *= fetch.count[outer] = count[i];
            fetch.stride[outer++] = step;
        }
    }
    /* A few long runs are cut up, as asking for many lines at once would stall. */
    const int64_t short_run = 8 * GW_LINE_BYTES;
    if (outer < 3 && fetch.runs < parts && fetch.run_bytes > 4 * short_run) {
        fetch.runs *= fetch.count[outer] = gw_divide_up(fetch.run_bytes, short_run);
        fetch.run_bytes = fetch.stride[outer] = short_run;
    }
    return fetch;
}

void gw_prefetch_part(gw_prefetch *fetch) {
    if (!fetch->corner)
        return;
    for (fetch->owed += fetch->runs; fetch->owed > 0; fetch->owed -= fetch->parts) {
        uintptr_t at = (uintptr_t)fetch->corner;
        for (int i = 0; i < 3; i++)
            at += fetch->index[i] * fetch->stride[i];
        const uintptr_t end = at + fetch->run_bytes;
        for (at -= at % GW_LINE_BYTES; at < end; at += GW_LINE_BYTES)
            __builtin_prefetch((const void *)at, 0, 2);
        int axis = 2;
        while (axis >= 0 && ++fetch->index[axis] >= fetch->count[axis])
            fetch->index[axis--] = 0;
        if (axis < 0) {
            fetch->corner = NULL;
            return;
        }
    }
}
