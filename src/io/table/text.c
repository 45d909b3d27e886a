/* From a table's bytes to plain text. */
#include "io/table/table.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum {
    MOST_BYTES = 256 << 20, /* keeps every count within an int, and ends an endless pipe */
    SLACK = 4               /* zeros after the text */
};

static gw_status read_all(FILE *stream, char **text, size_t *bytes) {
    int64_t capacity = 0;
    for (*bytes = 0; !feof(stream);) {
        GW_TRY(gw_io_grow((int64_t)*bytes + SLACK, 1, text, &capacity));
        *bytes += fread(*text + *bytes, 1, capacity - SLACK - *bytes, stream);
        memset(*text + *bytes, 0, SLACK);
        if (ferror(stream))
            return GW_BAD_FILE("cannot be read: %s", strerror(errno));
        if (*bytes > MOST_BYTES)
            return GW_BAD_FILE("is too long for a table, which has up to 256 MiB; use .npy");
    }
    return GW_OK;
}

static gw_status from_utf16(char **text, size_t *bytes) {
    char *wide = *text, *narrow;
    GW_TRY(gw_io_allocate(2 * (int64_t)*bytes + SLACK, 1, &narrow));
    const bool converted = gw_utf16_to_utf8(wide, bytes, narrow);
    free(wide);
    *text = narrow;
    return converted ? GW_OK : GW_BAD_FILE("its UTF-16 text cannot be read; save it as UTF-8");
}

/* A no-break space before exactly three digits is a thousands mark, as an apostrophe is. */
static void make_plain(char *text) {
    static const struct {
        const char *from;
        char to;
    } FORMS[] = {{"\xEF\xBB\xBF", 0},   {"\xE2\x80\x8B", 0},   {"\x1A", 0},
                 {"\xC2\xA0", ' '},     {"\xE2\x80\xAF", ' '}, {"\xE2\x80\x89", ' '},
                 {"\xE2\x88\x92", '-'}, {"\xE2\x80\x93", '-'}, {"\xE2\x80\x99", '\''}};
    const size_t count = sizeof FORMS / sizeof *FORMS;
    char *to = text;
    for (const char *from = text; *from;) {
        /* ASCII's full-width twins, U+FF01 to U+FF3F, as East Asian keyboards type them. */
        if (strncmp(from, "\xEF\xBC", 2) == 0 && (from[2] & 0xC0) == 0x80) {
            *to++ = (char)(' ' + (from[2] & 0x3F));
            from += 3;
            continue;
        }
        size_t form = *from >= '\t' && *from != 0x1A && *from < 0x7F ? count : 0;
        while (form < count && strncmp(from, FORMS[form].from, strlen(FORMS[form].from)) != 0)
            form++;
        if (form == count) {
            *to++ = *from++;
            continue;
        }
        from += strlen(FORMS[form].from);
        if (FORMS[form].to == ' ' && to > text && isdigit((unsigned char)to[-1]) &&
            strspn(from, "0123456789") == 3)
            *to++ = '\'';
        else if (FORMS[form].to)
            *to++ = FORMS[form].to;
    }
    *to = '\0';
}

gw_status gw_table_load(FILE *stream, char **text) {
    size_t bytes;
    *text = NULL;
    GW_TRY(read_all(stream, text, &bytes));
    if (!*text || bytes == 0)
        return GW_BAD_FILE("is empty");
    if (memcmp(*text, "\xFF\xFE", 2) == 0 || memcmp(*text, "\xFE\xFF", 2) == 0)
        GW_TRY(from_utf16(text, &bytes));
    if (strlen(*text) != bytes)
        return GW_BAD_FILE("is not a text table: it holds zero bytes; save it as CSV in UTF-8");
    make_plain(*text);
    return GW_OK;
}
