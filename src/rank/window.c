#include "rank/window.h"

bool gw_footprint_next(const gw_footprint *window, gw_chord *chord) {
    const int64_t width = window->size[GW_X];
    int64_t x = chord->x + chord->length;
    for (; chord->z < window->size[GW_Z]; chord->z++, chord->y = 0)
        for (; chord->y < window->size[GW_Y]; chord->y++, x = 0) {
            while (x < width && !gw_footprint_has(window, chord->z, chord->y, x))
                x++;
            if (x == width)
                continue;
            chord->x = x;
            while (x < width && gw_footprint_has(window, chord->z, chord->y, x))
                x++;
            chord->length = x - chord->x;
            return true;
        }
    return false;
}

static void crop(gw_footprint *window, int axis, int64_t first, int64_t end) {
    if (window->cells)
        window->cells += first * window->stride[axis];
    window->origin[axis] += first;
    window->size[axis] = end - first;
}

static int64_t volume(const gw_footprint *window) {
    int64_t cells = 1;
    for (int axis = 0; axis < 3; axis++)
        if (__builtin_mul_overflow(cells, window->size[axis], &cells))
            return INT64_MAX;
    return cells;
}

void gw_footprint_trim(gw_footprint *window) {
    int64_t first[3] = {INT64_MAX, INT64_MAX, INT64_MAX}, end[3] = {0};
    window->count = window->cells ? 0 : volume(window);
    if (!window->cells)
        return;
    for (gw_chord chord = {0}; gw_footprint_next(window, &chord);) {
        const int64_t start[] = {chord.z, chord.y, chord.x};
        for (int axis = 0; axis < 3; axis++) {
            first[axis] = gw_min(first[axis], start[axis]);
            end[axis] = gw_max(end[axis], start[axis] + (axis == GW_X ? chord.length : 1));
        }
        window->count += chord.length;
    }
    for (int axis = 0; axis < 3 && window->count; axis++)
        crop(window, axis, first[axis], end[axis]);
    if (window->count == volume(window))
        window->cells = NULL;
}

gw_footprint gw_footprint_slice(const gw_footprint *window, int axis, int64_t first, int64_t end) {
    gw_footprint slice = *window;
    crop(&slice, axis, first, end);
    gw_footprint_trim(&slice);
    return slice;
}

gw_footprint gw_footprint_mirror(const gw_footprint *window) {
    gw_footprint mirror = *window;
    for (int axis = 0; axis < 3; axis++) {
        const int64_t last = window->size[axis] - 1;
        mirror.origin[axis] = -window->origin[axis] - last;
        mirror.stride[axis] = -window->stride[axis];
        if (mirror.cells)
            mirror.cells += last * window->stride[axis];
    }
    return mirror;
}

/* Whether the cell's mirror image along an axis counts, and its neighbour towards the middle. */
static bool is_backed(const gw_footprint *window, const int64_t cell[3], int axis) {
    const int64_t middle = window->size[axis] / 2;
    int64_t at[] = {cell[GW_Z], cell[GW_Y], cell[GW_X]};
    at[axis] = 2 * middle - cell[axis];
    if (!gw_footprint_has(window, at[GW_Z], at[GW_Y], at[GW_X]))
        return false;
    at[axis] = cell[axis] + gw_clamp(middle - cell[axis], -1, 1);
    return gw_footprint_has(window, at[GW_Z], at[GW_Y], at[GW_X]);
}

bool gw_footprint_is_round(const gw_footprint *window) {
    for (int axis = 0; axis < 3; axis++)
        if (window->size[axis] != 1 - 2 * window->origin[axis])
            return false;
    for (gw_chord chord = {0}; window->cells && gw_footprint_next(window, &chord);)
        for (int64_t x = chord.x; x < chord.x + chord.length; x++)
            for (int axis = 0; axis < 3; axis++)
                if (!is_backed(window, (const int64_t[]){chord.z, chord.y, x}, axis))
                    return false;
    return true;
}
