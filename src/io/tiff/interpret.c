/* What a TIFF file's pages mean, from the description that ImageJ, OME or tifffile wrote. */
#include "io/tiff/tiff.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* A stretch of the description; empty if it was looked for and is not there. */
typedef struct phrase {
    const char *start;
    size_t length;
} phrase;

static const phrase NOTHING = {"", 0};

static void add_axis(gw_tiff_stack *stack, int64_t size, char letter) {
    stack->axes[stack->ndim] = letter;
    stack->shape[stack->ndim++] = size;
}

/* Adds an axis across pages unless its length is 1. A count past 64 bits fits no file. */
static void add_planes(gw_tiff_stack *stack, int64_t size, char letter) {
    if (size != 1)
        add_axis(stack, size, letter);
    if (__builtin_mul_overflow(stack->planes, size, &stack->planes))
        stack->planes = 0;
}

static void add_page_axes(gw_tiff_stack *stack, const gw_tiff_page *plane) {
    add_axis(stack, plane->height, 'Y');
    add_axis(stack, plane->width, 'X');
    if (plane->samples > 1)
        add_axis(stack, plane->samples, 'S');
}

gw_tiff_stack gw_tiff_flat_stack(const gw_tiff_page *plane, int64_t size, char letter) {
    gw_tiff_stack stack = {.planes = 1};
    add_planes(&stack, size, letter);
    add_page_axes(&stack, plane);
    return stack;
}

/* A count or index, or `absent`. One out of range gives -1. */
static int64_t to_count(phrase text, int64_t absent) {
    const long long count = text.length ? strtoll(text.start, NULL, 10) : absent;
    return count >= 0 && count <= INT32_MAX ? count : -1;
}

/* A positive length or time, or 0. */
static double to_measure(phrase text) {
    const double measure = text.length ? fabs(strtod(text.start, NULL)) : 0;
    return isnormal(measure) ? measure : 0;
}

/* A word that is too long, or could not be written back as it is, is left out. */
static void keep_word(phrase text, char word[GW_TIFF_WORD_BYTES]) {
    if (text.length < GW_TIFF_WORD_BYTES && strcspn(text.start, "\"<\n") >= text.length) {
        memcpy(word, text.start, text.length);
        word[text.length] = '\0';
    }
}

/* ---- ImageJ: lines of key=value ---- */

static phrase setting(const char *description, const char *key) {
    const size_t length = strlen(key);
    for (const char *line = strchr(description, '\n'); line; line = strchr(line + 1, '\n'))
        if (strncmp(line + 1, key, length) == 0 && line[length + 1] == '=')
            return (phrase){line + length + 2, strcspn(line + length + 2, "\r\n")};
    return NOTHING;
}

static void interpret_imagej(const char *text, const gw_tiff_page *plane, int64_t count,
                             gw_tiff_stack *result, gw_metadata *metadata) {
    gw_tiff_detail *detail = metadata->detail;
    detail->dialect = GW_TIFF_IMAGEJ;
    detail->interval = to_measure(setting(text, "finterval"));
    metadata->pixel_size[GW_SIZE_Z] = to_measure(setting(text, "spacing"));
    keep_word(setting(text, "unit"), detail->units[GW_SIZE_X]);
    keep_word(setting(text, "yunit"), detail->units[GW_SIZE_Y]);
    keep_word(setting(text, "zunit"), detail->units[GW_SIZE_Z]);
    keep_word(setting(text, "tunit"), detail->time_unit);
    keep_word(setting(text, "mode"), detail->mode);
    if (detail->units[GW_SIZE_X][0] && metadata->pixel_size[GW_SIZE_Z] == 0)
        metadata->pixel_size[GW_SIZE_Z] = 1; /* ImageJ leaves out a spacing of 1 */

    gw_tiff_stack stack = {.planes = 1};
    add_planes(&stack, to_count(setting(text, "frames"), 1), 'T');
    add_planes(&stack, to_count(setting(text, "slices"), 1), 'Z');
    const int64_t channels = to_count(setting(text, "channels"), 1);
    if (!plane->planar || channels != plane->samples)
        add_planes(&stack, channels, 'C');
    add_page_axes(&stack, plane);
    const int64_t images = to_count(setting(text, "images"), count);
    const bool unlisted = count == 1 && plane->compression == COMPRESSION_NONE && !plane->planar;
    if (stack.planes == count || (unlisted && images > 1 && stack.planes == images))
        *result = stack;
    else if (unlisted && images > 1)
        *result = gw_tiff_flat_stack(plane, images, 'I');
}

/* ---- OME: XML, of which a few attributes matter ---- */

/* The next start tag with this name, under any namespace prefix, from `*from` up to `end`. */
static phrase next_element(const char **from, const char *end, const char *name) {
    const size_t length = strlen(name);
    while (*from < end && (*from = memchr(*from, '<', end - *from))) {
        const char *start = ++*from, *after = start + strcspn(start, " \t\r\n/<>");
        if ((size_t)(after - start) >= length && memcmp(after - length, name, length) == 0 &&
            (after - length == start || after[-(int64_t)length - 1] == ':'))
            return (phrase){after, strcspn(after, "<") + 1};
    }
    *from = end;
    return NOTHING;
}

static phrase attribute(phrase element, const char *name) {
    for (const char *at = element.start; element.length > 0;) {
        at += strspn(at, " \t\r\n");
        const char *key = at;
        const size_t key_length = strcspn(key, " \t\r\n=<>");
        at += key_length + strspn(at + key_length, " \t\r\n=");
        if (*at != '"' && *at != '\'')
            break;
        const phrase value = {at + 1, strcspn(at + 1, *at == '"' ? "\"<" : "'<")};
        if (value.start[value.length] != *at)
            break;
        if (key_length == strlen(name) && memcmp(key, name, key_length) == 0)
            return value;
        at = value.start + value.length + 1;
    }
    return NOTHING;
}

/* The attribute that `pattern` names for an axis. */
static phrase axis_attribute(phrase element, const char *pattern, char letter) {
    char name[32];
    (void)snprintf(name, sizeof name, pattern, letter);
    return attribute(element, name);
}

static void keep_ome_metadata(phrase pixels, const char *end, gw_metadata *metadata) {
    gw_tiff_detail *detail = metadata->detail;
    detail->dialect = GW_TIFF_OME;
    for (int axis = 0; axis < GW_SIZES; axis++) {
        metadata->pixel_size[axis] =
            to_measure(axis_attribute(pixels, "PhysicalSize%c", "XYZ"[axis]));
        keep_word(axis_attribute(pixels, "PhysicalSize%cUnit", "XYZ"[axis]), detail->units[axis]);
    }
    detail->interval = to_measure(attribute(pixels, "TimeIncrement"));
    keep_word(attribute(pixels, "TimeIncrementUnit"), detail->time_unit);
    const char *from = pixels.start;
    for (int channel = 0; channel < GW_TIFF_NAMED_CHANNELS; channel++)
        keep_word(attribute(next_element(&from, end, "Channel"), "Name"),
                  detail->channels[channel]);
}

/* Acquisition software stores planes as they come, and says in TiffData which is which. */
static gw_status order_pages(const char *from, const char *end, const gw_tiff_stack *stack,
                             uint64_t *pages) {
    uint64_t *ordered;
    GW_TRY(gw_io_allocate(stack->planes, sizeof *ordered, &ordered));
    int64_t placed = 0;
    for (phrase data; (data = next_element(&from, end, "TiffData")).length > 0;) {
        int64_t plane = 0, page = to_count(attribute(data, "IFD"), 0);
        for (int axis = 0; stack->axes[axis] != 'Y' && plane >= 0; axis++) {
            const int64_t index = to_count(axis_attribute(data, "First%c", stack->axes[axis]), 0);
            plane =
                index < 0 || index >= stack->shape[axis] ? -1 : plane * stack->shape[axis] + index;
        }
        for (int64_t left = to_count(attribute(data, "PlaneCount"), 1);
             left > 0 && page >= 0 && page < stack->planes && plane >= 0 && plane < stack->planes &&
             !ordered[plane];
             left--, placed++)
            ordered[plane++] = pages[page++];
    }
    if (placed == stack->planes)
        memcpy(pages, ordered, placed * sizeof *pages);
    free(ordered);
    return GW_OK;
}

static gw_status interpret_ome(const char *text, const gw_tiff_page *plane, uint64_t *pages,
                               int64_t count, gw_tiff_stack *result, gw_metadata *metadata) {
    const char *from = text, *end = text + strlen(text);
    const phrase pixels = next_element(&from, end, "Pixels");
    const phrase order = attribute(pixels, "DimensionOrder");
    char letters[4] = ""; /* slowest first */
    for (int i = 0; i < 3 && order.length == 5; i++)
        letters[i] = order.start[4 - i];
    if (!strchr(letters, 'Z') || !strchr(letters, 'C') || !strchr(letters, 'T'))
        return GW_OK;
    const phrase next_image = next_element(&from, end, "Pixels");
    if (next_image.length > 0)
        end = next_image.start;
    keep_ome_metadata(pixels, end, metadata);

    int64_t sizes[3];
    gw_tiff_stack one = {.planes = 1}, stack = {.planes = 1};
    for (int i = 0; i < 3; i++) {
        sizes[i] = to_count(axis_attribute(pixels, "Size%c", letters[i]), 1);
        if (letters[i] == 'C' && sizes[i] % plane->samples == 0)
            sizes[i] /= plane->samples;
        if (sizes[i] < 1)
            return GW_OK;
        add_planes(&one, sizes[i], letters[i]);
    }
    if (one.planes < 1 || count % one.planes != 0)
        return GW_OK;
    add_planes(&stack, count / one.planes, 'I'); /* several images of one size */
    for (int i = 0; i < 3; i++)
        add_planes(&stack, sizes[i], letters[i]);
    add_page_axes(&stack, plane);
    *result = stack;
    return count == one.planes ? order_pages(pixels.start, end, &stack, pages) : GW_OK;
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

static void interpret_json(const char *text, const gw_tiff_page *plane, int64_t count,
                           gw_tiff_stack *result) {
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
    if (stack.planes != count && !(count == 1 && strstr(text, "\"truncated\": true")))
        return;
    if (leading == 1)
        stack.axes[0] = 'I';
    memcpy(stack.axes + leading, page.axes, page.ndim);
    memcpy(stack.shape + leading, page.shape, page.ndim * sizeof *page.shape);
    gw_tiff_stack named = stack;
    name_from_json(text, &named);
    if (plane->planar)
        memcpy(named.axes + leading, page.axes, page.ndim);
    *result = gw_letters_are_valid(named.axes, named.ndim) ? named : stack;
}

gw_status gw_tiff_interpret(const char *description, const gw_tiff_page *plane, uint64_t *pages,
                            int64_t count, gw_tiff_stack *stack, gw_metadata *metadata) {
    *stack = gw_tiff_flat_stack(plane, count, 'I');
    if (strncmp(description, "ImageJ=", 7) == 0)
        interpret_imagej(description, plane, count, stack, metadata);
    else if (description[0] == '{')
        interpret_json(description, plane, count, stack);
    else if (strstr(description, "OME"))
        return interpret_ome(description, plane, pages, count, stack, metadata);
    return GW_OK;
}
