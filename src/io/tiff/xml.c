/* OME-XML through expat, which opens no other file and bounds the growth of entities. */
#include "io/tiff/xml.h"

#include <expat.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

enum {
    UUID = GW_OME_TIFF_DATA + 1,
    KINDS
};

static const struct {
    const char *name;
    const char *carried; /* the attributes that lose nothing in a copy; NULL for all */
} ELEMENTS[KINDS] = {
    [GW_OME_ROOT] = {"OME", NULL},
    [GW_OME_BINARY_ONLY] = {"BinaryOnly", NULL},
    [GW_OME_IMAGE] = {"Image", "ID"},
    [GW_OME_PIXELS] = {"Pixels", NULL},
    [GW_OME_CHANNEL] = {"Channel", "ID Name SamplesPerPixel"},
    [GW_OME_TIFF_DATA] = {"TiffData", NULL},
    [UUID] = {"UUID", NULL},
};

typedef struct parse_state {
    gw_ome *ome;
    FILE *words;
    gw_status status;
    int64_t depth;
    int64_t passed; /* the depth of an element whose content is passed over, or 0 */
    bool in_uuid, ended;
} parse_state;

static int find_kind(const char *name) {
    const char *colon = strrchr(name, ':'); /* after any namespace's prefix */
    int kind = 0;
    while (kind < KINDS && strcmp(ELEMENTS[kind].name, colon ? colon + 1 : name) != 0)
        kind++;
    return kind;
}

static void put_word(parse_state *state, const char *word) {
    (void)fwrite(word, 1, strlen(word) + 1, state->words);
}

static gw_status add_element(parse_state *state, gw_ome_kind kind) {
    gw_ome *ome = state->ome;
    GW_TRY(gw_io_grow(ome->count, sizeof *ome->elements, &ome->elements, &ome->capacity));
    put_word(state, "");
    ome->elements[ome->count++] = (gw_ome_element){kind, ftello(state->words)};
    return GW_OK;
}

static void start_element(void *data, const char *name, const char **attributes) {
    parse_state *state = data;
    gw_ome *ome = state->ome;
    const int kind = find_kind(name);
    state->depth++;
    if (state->passed || state->status != GW_OK)
        return;
    const bool after_data = ome->count && ome->elements[ome->count - 1].kind == GW_OME_TIFF_DATA;
    if (kind == KINDS || state->in_uuid || (kind == UUID && !after_data)) {
        state->passed = state->depth;
        ome->has_more = true;
        return;
    }
    if (kind != UUID)
        state->status = add_element(state, kind);
    for (; *attributes; attributes += 2) {
        ome->has_more |= ELEMENTS[kind].carried && !strstr(ELEMENTS[kind].carried, attributes[0]);
        put_word(state, attributes[0]);
        put_word(state, attributes[1]);
    }
    state->in_uuid = kind == UUID;
    if (state->in_uuid)
        put_word(state, "UUID");
}

static void take_text(void *data, const char *text, int length) {
    const parse_state *state = data;
    for (int i = 0; state->in_uuid && !state->passed && i < length; i++)
        if ((unsigned char)text[i] > ' ')
            (void)fputc(text[i], state->words);
}

static void end_element(void *data, const char *name) {
    parse_state *state = data;
    (void)name;
    if (state->in_uuid && !state->passed) {
        put_word(state, "");
        state->in_uuid = false;
    }
    if (state->passed == state->depth)
        state->passed = 0;
    state->ended = --state->depth == 0;
}

static gw_status run_parser(XML_Parser parser, const char *text, parse_state *state) {
    XML_SetUserData(parser, state);
    XML_SetElementHandler(parser, start_element, end_element);
    XML_SetCharacterDataHandler(parser, take_text);
    text += strspn(text, " \t\r\n");
    /* Programs that edit a description in place leave the old one's end after the root. */
    if (XML_Parse(parser, text, (int)strnlen(text, INT_MAX), true) == XML_STATUS_OK || state->ended)
        return state->status;
    if (XML_GetErrorCode(parser) == XML_ERROR_NO_MEMORY)
        return GW_FAIL(GW_ERROR_MEMORY, "out of memory");
    return GW_BAD_FILE("%s at line %lu, column %lu", XML_ErrorString(XML_GetErrorCode(parser)),
                       (unsigned long)XML_GetCurrentLineNumber(parser),
                       (unsigned long)XML_GetCurrentColumnNumber(parser) + 1);
}

gw_status gw_ome_parse(const char *text, gw_ome *ome) {
    size_t bytes;
    parse_state state = {.ome = ome, .words = gw_text_open(&ome->words, &bytes)};
    if (!state.words)
        return GW_FAIL(GW_ERROR_MEMORY, "out of memory");
    XML_Parser parser = XML_ParserCreate(NULL);
    const gw_status status =
        parser ? run_parser(parser, text, &state) : GW_FAIL(GW_ERROR_MEMORY, "out of memory");
    XML_ParserFree(parser);
    return gw_text_close(state.words, &ome->words, &bytes)
               ? status
               : GW_FAIL(GW_ERROR_MEMORY, "out of memory");
}

void gw_ome_free(gw_ome *ome) {
    free(ome->elements);
    free(ome->words);
    *ome = (gw_ome){0};
}

const char *gw_ome_attribute(const gw_ome *ome, int64_t element, const char *name) {
    for (const char *key = ome->words + ome->elements[element].at; *key;) {
        const char *value = key + strlen(key) + 1;
        if (strcmp(key, name) == 0)
            return value;
        key = value + strlen(value) + 1;
    }
    return "";
}
