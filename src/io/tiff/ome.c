/* OME-TIFF: which series are read, and where their planes lie.
 *
 * Each series has a table of TiffData elements, which lays runs of pages, of this file or of
 * others, on its planes. The series that have a plane in this file are read as one more axis if
 * all are alike, as the positions of one acquisition are. Otherwise the first of them is read. */
#include "io/tiff/tiff.h"
#include "io/tiff/xml.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    /* A table with a page for fewer than 1 in this many planes is not trusted with the shape. */
    LEAST_FILLED = 4
};

/* Positions of one acquisition may differ this much in a step that the stage reported. */
static const double STEP_TOLERANCE = 1e-3;

typedef struct ome_state {
    gw_reader *reader;
    gw_tiff_files *files;
    gw_ome xml;
    char uuid[GW_TIFF_WORD_BYTES]; /* of this file */
    bool known_by_uuid, alone;     /* the tables have that UUID; they name only one file */
    bool tabled;                   /* there are tables */
    int64_t *chosen;               /* the Pixels elements of the series that are read */
    int64_t chosen_count;
    int64_t passed;    /* series before the one that `part` names */
    gw_tiff_stack one; /* the axes across the pages of one series */
    int64_t listed;    /* pages that the tables gave */
    bool overrun;      /* a table names a plane that its series lacks */
    gw_list absent;    /* files */
} ome_state;

static const char *attribute(const ome_state *state, int64_t element, const char *name) {
    return gw_ome_attribute(&state->xml, element, name);
}

static const char *axis_attribute(const ome_state *state, int64_t element, const char *pattern,
                                  char letter) {
    char name[32];
    (void)snprintf(name, sizeof name, pattern, letter);
    return attribute(state, element, name);
}

/* The next element of a kind after `from`, or -1. Channel and TiffData stay within the series. */
static int64_t next(const ome_state *state, int64_t from, gw_ome_kind kind) {
    while (++from < state->xml.count && state->xml.elements[from].kind != kind)
        if (kind > GW_OME_PIXELS && state->xml.elements[from].kind <= GW_OME_PIXELS)
            return -1;
    return from < state->xml.count ? from : -1;
}

#define FOR_EACH(element, from, kind)                                                              \
    for (int64_t element = next(state, from, kind); (element) >= 0;                                \
         (element) = next(state, element, kind))

/* ---- Files ---- */

static const char *own_name(const ome_state *state) {
    return state->reader->path + gw_folder_length(state->reader->path);
}

/* Whether there is such a file in this one's folder or below, which is as far as a name leads. */
static bool find_beside(const ome_state *state, const char *name, char path[GW_PATH_BYTES]) {
    const char *own = state->reader->path;
    return *name && gw_path_stays_below(name) &&
           snprintf(path, GW_PATH_BYTES, "%.*s%s", (int)(own_name(state) - own), own, name) <
               GW_PATH_BYTES &&
           access(path, F_OK) == 0;
}

static void survey_tables(ome_state *state) {
    const char *name = NULL;
    FOR_EACH(pixels, -1, GW_OME_PIXELS) {
        FOR_EACH(data, pixels, GW_OME_TIFF_DATA) {
            const char *file = attribute(state, data, "FileName");
            name = name ? name : file;
            state->tabled = true;
            state->alone &= strcmp(name, file) == 0;
            state->known_by_uuid |=
                state->uuid[0] && strcmp(attribute(state, data, "UUID"), state->uuid) == 0;
        }
    }
}

/* A file may have been renamed, so its name counts last. */
static bool is_here(const ome_state *state, int64_t data) {
    const char *uuid = attribute(state, data, "UUID"), *name = attribute(state, data, "FileName");
    if (*uuid && state->known_by_uuid)
        return strcmp(uuid, state->uuid) == 0;
    return !*name || state->alone || strcmp(name, own_name(state)) == 0;
}

/* Gives -1 for a file that is not there, or belongs to another acquisition. */
static gw_status find_file(ome_state *state, int64_t data, int64_t *file) {
    *file = 0;
    if (is_here(state, data))
        return GW_OK;
    const char *uuid = attribute(state, data, "UUID"), *name = attribute(state, data, "FileName");
    char path[GW_PATH_BYTES];
    const int64_t known = state->files->count;
    if (find_beside(state, name, path))
        GW_TRY(gw_tiff_files_add(state->files, path, file));
    if (*file == known) {
        GW_TRY(gw_tiff_files_go(state->files,
                                (gw_tiff_plane){*file, state->files->list[*file].pages}));
        const char *description = gw_tiff_description(state->files);
        if (strstr(description, "urn:uuid:") && !strstr(description, uuid))
            *file = 0;
    }
    if (*file == 0) {
        gw_list_add_once(&state->absent, *name ? name : uuid);
        *file = -1;
    }
    return GW_OK;
}

/* A companion is plain XML, or the first TIFF file of the set. */
static gw_status parse_companion(ome_state *state, const char *path) {
    gw_source source;
    gw_tiff_files first = {0};
    char *text = NULL, start[2];
    gw_status status = gw_source_open(path, false, &source);
    if (status == GW_OK)
        status = gw_source_read(&source, 0, start, sizeof start);
    if (status == GW_OK && start[0] == start[1] && (start[0] == 'I' || start[0] == 'M')) {
        status = gw_tiff_files_add(&first, path, &(int64_t){0});
        if (status == GW_OK)
            status = gw_tiff_files_go(&first, (gw_tiff_plane){0, first.list->pages});
    } else if (status == GW_OK) {
        status = gw_io_allocate(source.size + 1, 1, &text);
        if (status == GW_OK)
            status = gw_source_read(&source, 0, text, source.size);
    }
    if (status == GW_OK)
        status = gw_ome_parse(text ? text : gw_tiff_description(&first), &state->xml);
    free(text);
    gw_tiff_files_close(&first);
    gw_source_close(&source);
    return gw_path_blame(path, status);
}

static gw_status load_xml(ome_state *state) {
    GW_TRY(gw_ome_parse(gw_tiff_description(state->files), &state->xml));
    if (state->xml.count > 0)
        (void)snprintf(state->uuid, sizeof state->uuid, "%s", attribute(state, 0, "UUID"));
    const int64_t pointer = next(state, -1, GW_OME_BINARY_ONLY);
    state->alone = pointer < 0;
    if (pointer < 0)
        return GW_OK;
    char path[GW_PATH_BYTES];
    const char *name = attribute(state, pointer, "MetadataFile");
    if (!find_beside(state, name, path))
        return GW_BAD_FILE("it is in %s, which is not there", name);
    gw_ome_free(&state->xml);
    return parse_companion(state, path);
}

/* ---- Series ---- */

static bool agree(const ome_state *state, int64_t a, int64_t b, const char *name) {
    return strcmp(attribute(state, a, name), attribute(state, b, name)) == 0;
}

static bool are_alike(const ome_state *state, int64_t a, int64_t b) {
    static const char *const EXACT[] = {"Type",
                                        "SizeX",
                                        "SizeY",
                                        "SizeZ",
                                        "SizeC",
                                        "SizeT",
                                        "DimensionOrder",
                                        "PhysicalSizeXUnit",
                                        "PhysicalSizeYUnit",
                                        "PhysicalSizeZUnit"};
    bool alike = true;
    for (int i = 0; i < GW_COUNT_OF(EXACT); i++)
        alike &= agree(state, a, b, EXACT[i]);
    for (const char *letter = "XYZ"; *letter; letter++) {
        const double step = gw_tiff_measure(axis_attribute(state, a, "PhysicalSize%c", *letter));
        const double other = gw_tiff_measure(axis_attribute(state, b, "PhysicalSize%c", *letter));
        alike &= fabs(step - other) <= STEP_TOLERANCE * step;
    }
    while ((a = next(state, a, GW_OME_CHANNEL)) >= 0 && (b = next(state, b, GW_OME_CHANNEL)) >= 0)
        alike &= agree(state, a, b, "Name") && agree(state, a, b, "SamplesPerPixel");
    return alike;
}

/* The first run of the series that lies in this file, or -1. */
static int64_t first_run_here(const ome_state *state, int64_t pixels) {
    FOR_EACH(data, pixels, GW_OME_TIFF_DATA)
    if (is_here(state, data))
        return data;
    return -1;
}

static const char *series_name(const ome_state *state, int64_t pixels) {
    const bool imaged = pixels > 0 && state->xml.elements[pixels - 1].kind == GW_OME_IMAGE;
    return imaged ? attribute(state, pixels - 1, "Name") : "";
}

static bool is_wanted(const ome_state *state, int64_t pixels, int64_t index) {
    const char *part = state->reader->options.part;
    const int64_t number = gw_reader_part_number(state->reader);
    if (!part)
        return !state->tabled || first_run_here(state, pixels) >= 0;
    return number >= 0 ? number == index
                       : state->chosen_count == 0 && strcmp(part, series_name(state, pixels)) == 0;
}

/* The shapes are the XML's, in which colour counts as channels. */
static void list_series(const ome_state *state) {
    int64_t read = 0, index = 0;
    FOR_EACH(pixels, -1, GW_OME_PIXELS) {
        gw_part part = {index++, series_name(state, pixels),
                        .chosen = read < state->chosen_count && state->chosen[read] == pixels};
        const char *order = attribute(state, pixels, "DimensionOrder");
        for (int i = (int)strnlen(order, 5) - 1; i >= 0; i--) {
            const int64_t size =
                gw_tiff_count(axis_attribute(state, pixels, "Size%c", order[i]), 1);
            if (size != 1 || i < 2)
                part.shape[part.ndim++] = size;
        }
        read += part.chosen;
        gw_reader_list_part(state->reader, &part);
    }
}

static gw_status choose_series(ome_state *state) {
    GW_TRY(gw_io_allocate(state->xml.count, sizeof *state->chosen, &state->chosen));
    bool alike = true;
    int64_t index = 0;
    FOR_EACH(pixels, -1, GW_OME_PIXELS) {
        if (!is_wanted(state, pixels, index++))
            continue;
        state->passed = state->reader->options.part ? index - 1 : 0;
        state->chosen[state->chosen_count++] = pixels;
        alike &= are_alike(state, state->chosen[0], pixels);
    }
    state->chosen_count = alike ? state->chosen_count : 1;
    list_series(state);
    if (state->chosen_count > 0)
        return GW_OK;
    return state->reader->options.part ? gw_reader_refuse_part(state->reader)
                                       : GW_BAD_FILE("it places no plane in this file");
}

static void note_other_series(const ome_state *state) {
    gw_list others = {0};
    int64_t read = 0, index = 0;
    FOR_EACH(pixels, -1, GW_OME_PIXELS) {
        const int64_t data = next(state, pixels, GW_OME_TIFF_DATA);
        const bool elsewhere = data >= 0 && first_run_here(state, pixels) < 0;
        const char *name = series_name(state, pixels);
        if (read < state->chosen_count && state->chosen[read] == pixels)
            read++;
        else
            gw_list_add(&others, "%lld%s%s%s%s%s", (long long)index, *name ? " \"" : "", name,
                        *name ? "\"" : "", elsewhere ? " in " : "",
                        elsewhere ? attribute(state, data, "FileName") : "");
        index++;
    }
    if (others.count > 0)
        gw_notes_add(&state->reader->notes, "read %lld of %lld OME series, and left out series %s",
                     (long long)read, (long long)index, others.text);
}

static void keep_word(ome_state *state, const char *text, char word[GW_TIFF_WORD_BYTES]) {
    if (strlen(text) < GW_TIFF_WORD_BYTES)
        memcpy(word, text, strlen(text) + 1);
    else
        state->xml.has_more = true;
}

static void keep_metadata(ome_state *state, int64_t pixels) {
    gw_metadata *metadata = state->reader->image.metadata;
    gw_tiff_detail *detail = metadata->detail;
    detail->dialect = GW_TIFF_OME;
    for (int axis = 0; axis < GW_SIZES; axis++) {
        metadata->pixel_size[axis] =
            gw_tiff_measure(axis_attribute(state, pixels, "PhysicalSize%c", "XYZ"[axis]));
        keep_word(state, axis_attribute(state, pixels, "PhysicalSize%cUnit", "XYZ"[axis]),
                  detail->units[axis]);
    }
    detail->interval = gw_tiff_measure(attribute(state, pixels, "TimeIncrement"));
    keep_word(state, attribute(state, pixels, "TimeIncrementUnit"), detail->time_unit);
    int index = 0;
    FOR_EACH(channel, pixels, GW_OME_CHANNEL) {
        if (index < GW_TIFF_NAMED_CHANNELS)
            keep_word(state, attribute(state, channel, "Name"), detail->channels[index++]);
        else
            state->xml.has_more = true;
    }
    if (state->xml.has_more)
        gw_list_add(&metadata->lost, "the OME-XML other than sizes and channel names");
}

/* ---- Planes ---- */

/* SizeC counts a pixel's samples too. */
static gw_status measure_series(ome_state *state, int64_t pixels, int64_t samples) {
    const char *order = attribute(state, pixels, "DimensionOrder"); /* fastest first */
    if (strlen(order) != 5 || !strchr(order + 2, 'Z') || !strchr(order + 2, 'C') ||
        !strchr(order + 2, 'T'))
        return GW_BAD_FILE("its DimensionOrder is \"%.20s\"", order);
    state->one = (gw_tiff_stack){.planes = 1};
    for (const char *letter = order + 4; letter >= order + 2; letter--) {
        const int64_t size = gw_tiff_count(axis_attribute(state, pixels, "Size%c", *letter), 1);
        gw_tiff_add_planes(&state->one,
                           *letter == 'C' && size % samples == 0 ? size / samples : size, *letter);
        if (size < 1 || state->one.planes < 1 || state->one.planes > INT32_MAX)
            return GW_BAD_FILE("its Size%c is out of range", *letter);
    }
    return GW_OK;
}

/* The plane at which a run starts, or -1. */
static int64_t first_plane(const ome_state *state, int64_t data) {
    int64_t plane = 0;
    for (int axis = 0; axis < state->one.ndim; axis++) {
        const int64_t index =
            gw_tiff_count(axis_attribute(state, data, "First%c", state->one.axes[axis]), 0);
        if (index < 0 || index >= state->one.shape[axis])
            return -1;
        plane = plane * state->one.shape[axis] + index;
    }
    return plane;
}

/* With NULL `planes`, it only counts. */
static void lay_run(ome_state *state, int64_t file, int64_t page, int64_t count, int64_t plane,
                    gw_tiff_plane *planes) {
    const gw_tiff_file *from = &state->files->list[file];
    state->overrun |= page < 0 || plane < 0;
    if (state->overrun)
        return;
    count = gw_min(count, gw_min(from->count - page, state->one.planes - plane));
    state->listed += gw_max(count, 0);
    for (int64_t i = 0; planes && i < count; i++)
        planes[plane + i] = (gw_tiff_plane){file, &from->pages[page + i]};
}

/* A run is one page if it says which, and otherwise all of the file's, unless it has a count. */
static gw_status lay_series(ome_state *state, gw_tiff_plane *planes) {
    for (int64_t i = 0; i < state->chosen_count; i++) {
        gw_tiff_plane *own = planes ? planes + i * state->one.planes : NULL;
        if (!state->tabled)
            lay_run(state, 0, (state->passed + i) * state->one.planes, INT32_MAX, 0, own);
        FOR_EACH(data, state->chosen[i], GW_OME_TIFF_DATA) {
            const char *page = attribute(state, data, "IFD");
            const int64_t old_count = /* its name before 2008 */
                gw_tiff_count(attribute(state, data, "NumPlanes"), *page ? 1 : INT32_MAX);
            int64_t file;
            GW_TRY(find_file(state, data, &file));
            if (file >= 0)
                lay_run(state, file, gw_tiff_count(page, 0),
                        gw_tiff_count(attribute(state, data, "PlaneCount"), old_count),
                        first_plane(state, data), own);
        }
    }
    return GW_OK;
}

static gw_status check_tables(const ome_state *state) {
    const int64_t planes = state->chosen_count * state->one.planes;
    if (state->absent.count > 0)
        return GW_BAD_FILE("its set lacks %s", state->absent.text);
    if (state->overrun)
        return GW_BAD_FILE("its TiffData names planes outside the image");
    if (state->listed * LEAST_FILLED < planes)
        return GW_BAD_FILE("it describes %lld planes, and %lld are stored", (long long)planes,
                           (long long)state->listed);
    return GW_OK;
}

static gw_status take_planes(ome_state *state, gw_tiff_series *series) {
    series->count = state->chosen_count * state->one.planes;
    GW_TRY(gw_io_allocate(series->count, sizeof *series->planes, &series->planes));
    GW_TRY(lay_series(state, series->planes));
    int64_t missing = 0;
    for (int64_t i = series->count - 1; i >= 0; i--) {
        missing += !series->planes[i].page;
        series->first = series->planes[i].page ? series->planes[i] : series->first;
    }
    series->stack = (gw_tiff_stack){.planes = 1};
    gw_tiff_add_planes(&series->stack, state->chosen_count, 'I');
    for (int axis = 0; axis < state->one.ndim; axis++)
        gw_tiff_add_planes(&series->stack, state->one.shape[axis], state->one.axes[axis]);
    gw_tiff_add_page_axes(&series->stack, series->first.page);

    gw_notes *notes = &state->reader->notes;
    gw_list others = {0};
    for (int64_t file = 1; file < state->files->count; file++)
        gw_list_add(&others, "%s",
                    state->files->list[file].path + (own_name(state) - state->reader->path));
    if (others.count > 0)
        gw_notes_add(notes, "read with the other files of its OME set: %s", others.text);
    if (missing > 0)
        gw_notes_add(notes, "%lld of its %lld planes are not stored, and are read as 0",
                     (long long)missing, (long long)series->count);
    if (!state->reader->options.part)
        note_other_series(state);
    return GW_OK;
}

static gw_status find_series(ome_state *state) {
    GW_TRY(load_xml(state));
    survey_tables(state);
    GW_TRY(choose_series(state));
    const int64_t pixels = state->chosen[0], data = first_run_here(state, pixels);
    keep_metadata(state, pixels);
    const gw_tiff_file *own = state->files->list;
    const int64_t page = data < 0 ? 0 : gw_tiff_count(attribute(state, data, "IFD"), 0);
    const int samples = own->pages[gw_clamp(page, 0, own->count - 1)].samples;
    GW_TRY(measure_series(state, pixels, gw_max(samples, 1)));
    GW_TRY(lay_series(state, NULL));
    return check_tables(state);
}

gw_status gw_tiff_follow_ome(gw_reader *reader, gw_tiff_files *files, gw_tiff_series *series) {
    ome_state state = {.reader = reader, .files = files};
    gw_status status = find_series(&state);
    if (status == GW_OK) {
        status = take_planes(&state, series);
    } else if (status == GW_ERROR_FILE && reader->options.part) {
        status = GW_BAD_FILE("its OME-XML cannot be followed: %s", gw_last_error());
    } else if (status == GW_ERROR_FILE) {
        gw_notes_add(&reader->notes,
                     "its own pages are read in their order, as its OME-XML cannot be followed: %s",
                     gw_last_error());
        status = GW_OK;
    }
    gw_ome_free(&state.xml);
    free(state.chosen);
    return status;
}
