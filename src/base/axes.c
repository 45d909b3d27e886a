/* The axes that an operation works along. */
#include "base/axes.h"

gw_status gw_axes_resolve(const gw_axes *given, int ndim, int usual, gw_axes *axes) {
    const bool chosen = given && given->count != 0;
    gw_axes resolved = {.count = chosen ? given->count : usual};
    if (resolved.count < 0 || resolved.count > ndim)
        return GW_FAIL(GW_ERROR_VALUE, "the operation works along %d axes, but the input has %d",
                       resolved.count, ndim);
    unsigned seen = 0;
    for (int i = 0; i < resolved.count; i++) {
        const int index = chosen ? given->index[i] : i - usual;
        if (index < -ndim || index >= ndim)
            return GW_FAIL(GW_ERROR_VALUE, "axes holds %d; an input of %d axes allows %d to %d",
                           index, ndim, -ndim, ndim - 1);
        resolved.index[i] = index < 0 ? index + ndim : index;
        if (seen >> resolved.index[i] & 1)
            return GW_FAIL(GW_ERROR_VALUE, "axes names axis %d twice", resolved.index[i]);
        seen |= 1U << resolved.index[i];
    }
    *axes = resolved;
    return GW_OK;
}

void gw_axis_list_append(gw_axis_list *list, gw_axis next) {
    if (next.size == 1)
        return;
    bool runs_on = list->count > 0;
    for (int i = 0; runs_on && i < GW_AXIS_ARRAYS; i++)
        runs_on = list->at[list->count - 1].stride[i] == next.size * next.stride[i];
    if (runs_on)
        next.size *= list->at[--list->count].size;
    list->at[list->count++] = next;
}
