#include "platform/text.h"

#include <locale.h>
#include <stdlib.h>
#include <string.h>

#ifdef _WIN32
#include "platform/files.h"

#include <io.h>
#include <windows.h>

enum {
    EBCDIC_CODE_PAGE = 37
};

/* Its C library has no streams in memory. */
FILE *gw_text_open(char **text, size_t *bytes) {
    *text = NULL;
    *bytes = 0;
    const int file = gw_file_open_temporary();
    FILE *stream = file < 0 ? NULL : _fdopen(file, "w+b");
    if (file >= 0 && !stream)
        _close(file);
    return stream;
}

bool gw_text_close(FILE *stream, char **text, size_t *bytes) {
    const int64_t end = _ftelli64(stream);
    *text = end < 0 ? NULL : calloc(end + 1, 1);
    *bytes = *text && fseek(stream, 0, SEEK_SET) == 0 ? fread(*text, 1, end, stream) : 0;
    const bool whole = *text && *bytes == (size_t)end && !ferror(stream);
    return fclose(stream) == 0 && whole;
}

static int decode(const char *text, int most, unsigned *character) {
    wchar_t units[2];
    for (int length = 2; length <= most; length++) {
        const int count =
            MultiByteToWideChar(CP_UTF8, MB_ERR_INVALID_CHARS, text, length, units, 2);
        if (count > 0) {
            *character =
                count == 1 ? units[0] : 0x10000 + ((units[0] & 0x3FF) << 10 | (units[1] & 0x3FF));
            return length;
        }
    }
    return 0;
}

bool gw_utf16_to_utf8(char *from, size_t *bytes, char *to) {
    const int size = (int)*bytes;
    if (from[0] == '\xFE')
        _swab(from, from, size);
    *bytes = WideCharToMultiByte(CP_UTF8, WC_ERR_INVALID_CHARS, (wchar_t *)from, size / 2, to,
                                 2 * size, NULL, NULL);
    return *bytes > 0 && size % 2 == 0;
}

bool gw_ascii_to_ebcdic(const char *from, size_t bytes, char *to) {
    for (size_t i = 0; i < bytes; i++)
        if (!WideCharToMultiByte(EBCDIC_CODE_PAGE, 0, &(wchar_t){from[i]}, 1, to + i, 1, NULL,
                                 NULL))
            return false;
    return true;
}

gw_locale gw_locale_enter(void) {
    const int scope = _configthreadlocale(_ENABLE_PER_THREAD_LOCALE);
    char *earlier = _strdup(setlocale(LC_ALL, NULL));
    if (earlier)
        setlocale(LC_ALL, "C");
    return (gw_locale){earlier, scope};
}

void gw_locale_leave(gw_locale locale) {
    if (locale.earlier)
        setlocale(LC_ALL, locale.earlier);
    free(locale.earlier);
    _configthreadlocale(locale.scope);
}

#else
#include <iconv.h>

FILE *gw_text_open(char **text, size_t *bytes) {
    return open_memstream(text, bytes);
}

/* NOLINTNEXTLINE(readability-non-const-parameter): the stream sets them */
bool gw_text_close(FILE *stream, char **text, size_t *bytes) {
    const bool written = !ferror(stream);
    (void)text;
    (void)bytes;
    return fclose(stream) == 0 && written;
}

/* Converts as much as fits, and returns the bytes that it took. `*room` is then what is left. */
static size_t convert(const char *from_code, const char *from, size_t bytes, const char *to_code,
                      void *to, size_t *room) {
    iconv_t converter = iconv_open(to_code, from_code);
    char *in = (char *)from, *out = to;
    if (converter == (iconv_t)-1)
        return 0;
    iconv(converter, &in, &bytes, &out, room);
    iconv_close(converter);
    return in - from;
}

static int decode(const char *text, int most, unsigned *character) {
    const size_t length =
        convert("UTF-8", text, most, "WCHAR_T", character, &(size_t){sizeof *character});
    return *character <= 0x10FFFF ? (int)length : 0;
}

bool gw_utf16_to_utf8(char *from, size_t *bytes, char *to) {
    size_t room = 2 * *bytes;
    const bool whole = convert("UTF-16", from, *bytes, "UTF-8", to, &room) == *bytes;
    *bytes = 2 * *bytes - room;
    return whole;
}

bool gw_ascii_to_ebcdic(const char *from, size_t bytes, char *to) {
    return convert("ASCII", from, bytes, "IBM037", to, &(size_t){bytes}) == bytes;
}

gw_locale gw_locale_enter(void) {
    const locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    return (gw_locale){.earlier = plain ? uselocale(plain) : NULL};
}

void gw_locale_leave(gw_locale locale) {
    if (locale.earlier)
        freelocale(uselocale(locale.earlier));
}

#endif

int gw_utf8_next(const char *text, unsigned *character) {
    *character = (unsigned char)*text;
    return *character < 0x80 ? 1 : decode(text, (int)strnlen(text, 4), character);
}
