/* What a TIFF file's pages mean, from the description that ImageJ or tifffile wrote. */
#include "io/tiff/tiff.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

static void add_axis(gw_tiff_stack *stack, int64_t size, char letter) {
    stack->axes[stack->ndim] = letter;
    stack->shape[stack->ndim++] = size;
}

void gw_tiff_add_planes(gw_tiff_stack *stack, int64_t size, char letter) {
    if (size != 1)
        add_axis(stack, size, letter);
    if (__builtin_mul_overflow(stack->planes, size, &stack->planes))
        stack->planes = 0;
}

void gw_tiff_add_page_axes(gw_tiff_stack *stack, const gw_tiff_page *plane) {
    add_axis(stack, plane->height, 'Y');
    add_axis(stack, plane->width, 'X');
    if (plane->samples > 1)
        add_axis(stack, plane->samples, 'S');
}

gw_tiff_stack gw_tiff_flat_stack(const gw_tiff_page *plane, int64_t size, char letter) {
    gw_tiff_stack stack = {.planes = 1};
    gw_tiff_add_planes(&stack, size, letter);
    gw_tiff_add_page_axes(&stack, plane);
    return stack;
}

int64_t gw_tiff_count(const char *text, int64_t absent) {
    const long long count = *text ? strtoll(text, NULL, 10) : absent;
    return count >= 0 && count <= INT32_MAX ? count : -1;
}

double gw_tiff_measure(const char *text) {
    const double measure = fabs(strtod(text, NULL));
    return isnormal(measure) ? measure : 0;
}

/* ---- ImageJ: lines of key=value ---- */

typedef struct imagej_counts {
    int64_t images, sizes[3]; /* channels, slices, frames */
    char order[GW_TIFF_WORD_BYTES];
} imagej_counts;

/* The index of the key among these, or -1. */
static int find_key(const char *key, const char *a, const char *b, const char *c) {
    return strcmp(key, a) == 0 ? 0 : strcmp(key, b) == 0 ? 1 : strcmp(key, c) == 0 ? 2 : -1;
}

/* The function, its coefficients c0, c1 and so on, and the unit of its result. */
static bool keep_calibration(const char *key, const char *value, gw_tiff_detail *detail) {
    const size_t used = strlen(detail->calibration), room = sizeof detail->calibration - used;
    return (find_key(key, "cf", "vunit", "zeroclip") >= 0 ||
            (key[0] == 'c' && isdigit((unsigned char)key[1]))) &&
           strlen(key) + strlen(value) + 2 < room &&
           snprintf(detail->calibration + used, room, "%s=%s\n", key, value) > 0;
}

/* Says whether the setting is kept, or is one that a writer makes anew. */
static bool take_setting(const char *key, const char *value, imagej_counts *counts,
                         gw_metadata *metadata) {
    gw_tiff_detail *detail = metadata->detail;
    char *const words[] = {detail->time_unit, detail->mode, counts->order};
    const int size = find_key(key, "channels", "slices", "frames");
    const int unit = find_key(key, "unit", "yunit", "zunit");
    const int word = find_key(key, "tunit", "mode", "order");
    const int origin = find_key(key, "xorigin", "yorigin", "zorigin");
    if (size >= 0)
        counts->sizes[size] = gw_tiff_count(value, 1);
    else if (unit >= 0 || word >= 0)
        (void)snprintf(unit >= 0 ? detail->units[unit] : words[word], GW_TIFF_WORD_BYTES, "%s",
                       value);
    else if (origin >= 0 && isfinite(strtod(value, NULL)))
        detail->origin[origin] = strtod(value, NULL);
    else if (strcmp(key, "images") == 0)
        counts->images = gw_tiff_count(value, counts->images);
    else if (strcmp(key, "finterval") == 0)
        detail->interval = gw_tiff_measure(value);
    else if (strcmp(key, "spacing") == 0)
        metadata->pixel_size[GW_SIZE_Z] = gw_tiff_measure(value);
    else
        return find_key(key, "ImageJ", "hyperstack", "loop") >= 0 ||
               keep_calibration(key, value, detail);
    return true;
}

static void read_settings(const char *text, imagej_counts *counts, gw_metadata *metadata) {
    gw_list others = {0};
    for (size_t length; *text; text += length + (text[length] != '\0')) {
        char key[GW_TIFF_WORD_BYTES];
        length = strcspn(text, "\r\n");
        (void)snprintf(key, sizeof key, "%.*s", (int)gw_min((int64_t)length, sizeof key), text);
        char *equals = strchr(key, '=');
        if (!equals)
            continue;
        *equals = '\0';
        if (length >= sizeof key || !take_setting(key, equals + 1, counts, metadata))
            gw_list_add(&others, "%s", key);
    }
    if (others.count > 0)
        gw_list_add(&metadata->lost, "ImageJ's settings (%.300s)", others.text);
}

/* `order` goes fastest first, as "czt" or "xyczt". */
static gw_tiff_stack imagej_stack(const imagej_counts *counts, const gw_tiff_page *plane) {
    static const char LETTERS[] = "CZT";
    gw_tiff_stack stack = {.planes = 1};
    char order[4] = "";
    for (const char *at = counts->order + strspn(counts->order, "xyXY"); *at && !order[2]; at++)
        order[strlen(order)] = (char)toupper((unsigned char)*at);
    if (!strchr(order, 'C') || !strchr(order, 'Z') || !strchr(order, 'T'))
        stack.planes = 0;
    for (int i = 2; i >= 0 && stack.planes != 0; i--) {
        const int64_t size = counts->sizes[strchr(LETTERS, order[i]) - LETTERS];
        if (order[i] != 'C' || !plane->planar || size != plane->samples)
            gw_tiff_add_planes(&stack, size, order[i]);
    }
    gw_tiff_add_page_axes(&stack, plane);
    return stack;
}

static void interpret_imagej(gw_reader *reader, const char *text, const gw_tiff_page *plane,
                             int64_t count, gw_tiff_stack *result) {
    gw_metadata *metadata = reader->image.metadata;
    gw_tiff_detail *detail = metadata->detail;
    detail->dialect = GW_TIFF_IMAGEJ;
    imagej_counts counts = {count, {1, 1, 1}, "czt"};
    read_settings(text, &counts, metadata);
    if (detail->units[GW_SIZE_X][0] && metadata->pixel_size[GW_SIZE_Z] == 0)
        metadata->pixel_size[GW_SIZE_Z] = 1; /* ImageJ leaves out a spacing of 1 */

    const gw_tiff_stack stack = imagej_stack(&counts, plane);
    const bool unlisted =
        count == 1 && plane->compression == COMPRESSION_NONE && !plane->planar && counts.images > 1;
    if (stack.planes == count || (unlisted && stack.planes == counts.images)) {
        *result = stack;
        return;
    }
    if (unlisted)
        *result = gw_tiff_flat_stack(plane, counts.images, 'I');
    if (stack.planes != 1)
        gw_notes_add(&reader->notes,
                     "its %lld pages are read in their order, as they do not fit ImageJ's "
                     "channels=%lld slices=%lld frames=%lld order=%s",
                     (long long)result->planes, (long long)counts.sizes[0],
                     (long long)counts.sizes[1], (long long)counts.sizes[2], counts.order);
}

/* ---- tifffile: {"shape": [2, 3, 64, 64], "axes": "TCYX"} ---- */

static const char *json_value(const char *text, const char *key, char opening) {
    const char *at = strstr(text, key);
    if (at)
        at += strlen(key) + strspn(at + strlen(key), ": ");
    return at && *at == opening ? at + 1 : NULL;
}

static void name_from_json(const char *text, gw_tiff_stack *stack) {
    const char *given = json_value(text, "\"axes\"", '"');
    if (!given || strcspn(given, "\"") != (size_t)stack->ndim)
        return;
    char letters[GW_MAX_AXES + 1] = "";
    for (int axis = 0; axis < stack->ndim; axis++)
        letters[axis] = (char)(strchr(GW_AXIS_LETTERS, given[axis]) ? given[axis] : '?');
    if (gw_letters_are_valid(letters, stack->ndim))
        memcpy(stack->axes, letters, sizeof letters);
}

/* Makes an axis of the series, if the pages are several of `stack` that each start with a shape. */
static bool repeat_stack(const gw_tiff_series *series, gw_tiff_stack *stack) {
    bool repeats =
        stack->planes > 1 && series->count % stack->planes == 0 && stack->ndim < GW_MAX_AXES;
    for (int64_t i = 0; repeats && i < series->count; i += stack->planes)
        repeats = series->planes[i].page->series == series->first.page->series;
    gw_tiff_stack all = {.planes = series->count};
    add_axis(&all, series->count / stack->planes, 'I');
    for (int axis = 0; repeats && axis < stack->ndim; axis++)
        add_axis(&all, stack->shape[axis], stack->axes[axis]);
    *stack = all;
    return repeats;
}

static void interpret_json(const char *text, const gw_tiff_page *plane,
                           const gw_tiff_series *series, gw_tiff_stack *result) {
    const int64_t count = series->count;
    gw_tiff_stack stack = {.planes = 1};
    const char *at = json_value(text, "\"shape\"", '[');
    for (char *end; at && *at != ']'; at = end + strspn(end, ", ")) {
        const long long size = strtoll(at, &end, 10);
        if (size < 1 || stack.ndim == GW_MAX_AXES)
            return;
        add_axis(&stack, size, '?');
    }
    const bool is_row = stack.ndim == 1 && plane->height == 1 && plane->samples == 1;
    if (is_row && count == 1 && stack.shape[0] == plane->width) {
        *result = stack;
        name_from_json(text, result);
        return;
    }
    /* The shape ends with a page's axes; a planar page has its samples first there. */
    gw_tiff_stack page = gw_tiff_flat_stack(plane, 1, 'I');
    const int64_t *end = stack.shape + stack.ndim;
    if (plane->samples == 1 && stack.ndim >= 3 && end[-1] == 1 && end[-2] == plane->width &&
        end[-3] == plane->height && !(plane->width == 1 && plane->height == 1))
        add_axis(&page, 1, 'S');
    const int leading = stack.ndim - page.ndim;
    if (leading < 0)
        return;
    for (int axis = 0; axis < page.ndim; axis++)
        if (stack.shape[leading + (axis + plane->planar) % page.ndim] != page.shape[axis])
            return;
    for (int axis = 0; axis < leading; axis++)
        if (__builtin_mul_overflow(stack.planes, stack.shape[axis], &stack.planes))
            return;
    if (leading == 1)
        stack.axes[0] = 'I';
    memcpy(stack.axes + leading, page.axes, page.ndim);
    memcpy(stack.shape + leading, page.shape, page.ndim * sizeof *page.shape);
    gw_tiff_stack named = stack;
    name_from_json(text, &named);
    if (plane->planar)
        memcpy(named.axes + leading, page.axes, page.ndim);
    stack = gw_letters_are_valid(named.axes, named.ndim) ? named : stack;
    if (stack.planes == count || (count == 1 && strstr(text, "\"truncated\": true")) ||
        (stack.axes[0] != 'I' && repeat_stack(series, &stack)))
        *result = stack;
}

/* FNV-1a. */
uint64_t gw_tiff_series_hash(const char *description) {
    const char *shape = description[0] == '{' ? json_value(description, "\"shape\"", '[') : NULL;
    const char *parts[] = {shape, shape ? json_value(description, "\"axes\"", '"') : NULL};
    uint64_t hash = 0xCBF29CE484222325;
    for (int i = 0; i < GW_COUNT_OF(parts); i++)
        for (const char *at = parts[i]; at && !strchr("]\"", *at); at++)
            hash = (hash ^ (uint8_t)*at) * 0x100000001B3;
    return shape ? hash : 0;
}

/* Whether the description says more than a shape and its axes. */
static bool says_more(const char *text) {
    int known = 0, keys = 0;
    if (gw_tiff_series_hash(text))
        known = 1 + (strstr(text, "\"axes\"") != NULL) + (strstr(text, "\"truncated\"") != NULL);
    for (const char *colon = text; (colon = strchr(colon, ':')); colon++)
        keys++;
    return known ? keys > known : *text != '\0';
}

gw_tiff_stack gw_tiff_interpret(gw_reader *reader, const char *description,
                                const gw_tiff_page *plane, const gw_tiff_series *series) {
    const int64_t count = series->count;
    gw_tiff_stack stack = gw_tiff_flat_stack(plane, count, 'I');
    if (strncmp(description, "ImageJ=", 7) == 0) {
        interpret_imagej(reader, description, plane, count, &stack);
        return stack;
    }
    if (description[0] == '{')
        interpret_json(description, plane, series, &stack);
    if (says_more(description))
        gw_list_add(&reader->image.metadata->lost, "the TIFF description");
    return stack;
}
