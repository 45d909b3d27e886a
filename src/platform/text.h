/* Gathering text, its encodings, and the locale. */
#ifndef GW_PLATFORM_TEXT_H
#define GW_PLATFORM_TEXT_H

#include <stdbool.h>
#include <stdio.h>

/* As open_memstream(). Closing sets `*text`, which is for free() also if that fails, to what lies
 * before the stream's position. False if any write failed. */
FILE *gw_text_open(char **text, size_t *bytes);
bool gw_text_close(FILE *stream, char **text, size_t *bytes);

/* The length of the UTF-8 character that starts the text; 0 if it is not valid. */
int gw_utf8_next(const char *text, unsigned *character);

/* From UTF-16 that starts with a byte-order mark, which is overwritten. `*bytes` is the length of
 * that, and then of the result, for which `to` has twice the room. */
bool gw_utf16_to_utf8(char *from, size_t *bytes, char *to);

bool gw_ascii_to_ebcdic(const char *from, size_t bytes, char *to);

/* Between these two, the calling thread reads and writes numbers with a point. */
typedef struct gw_locale {
    void *earlier;
    int scope;
} gw_locale;

gw_locale gw_locale_enter(void);
void gw_locale_leave(gw_locale locale);

#endif
