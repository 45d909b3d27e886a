#include "base/status.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

enum {
    MESSAGE_BYTES = 1024
};

static _Thread_local char message[MESSAGE_BYTES];

const char *gw_version(void) {
    return GW_VERSION;
}

const char *gw_last_error(void) {
    return message;
}

gw_status gw_error_set(gw_status status, const char *format, ...) {
    char text[MESSAGE_BYTES]; /* an argument may be the old message */
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    memcpy(message, text, strlen(text) + 1);
    return status;
}

gw_status gw_options_read(const char *name, const void *given, void *full, size_t size) {
    enum {
        MOST_BYTES = 1 << 16 /* more than this is an unset field, not a later release */
    };
    memset(full, 0, size);
    if (given) {
        size_t given_size;
        memcpy(&given_size, given, sizeof given_size);
        if (given_size < sizeof given_size || given_size > MOST_BYTES)
            return GW_FAIL(GW_ERROR_VALUE, "%s.size is %zu; set it to the struct's sizeof", name,
                           given_size);
        for (size_t i = size; i < given_size; i++)
            if (((const char *)given)[i])
                return GW_FAIL(GW_ERROR_VALUE, "%s sets a field that gridwave %s does not have",
                               name, GW_VERSION);
        memcpy(full, given, given_size < size ? given_size : size);
    }
    memcpy(full, &size, sizeof size);
    return GW_OK;
}

gw_status gw_name_find(const char *argument, const char *text, const char *const *names, int count,
                       int *index) {
    GW_REQUIRE(text);
    for (int i = 0; i < count; i++) {
        if (names[i] && strcmp(names[i], text) == 0) {
            *index = i;
            return GW_OK;
        }
    }
    gw_error_set(GW_ERROR_VALUE, "%s is \"%.100s\"; use", argument, text);
    const char *separator = " ";
    for (int i = 0; i < count; i++) {
        if (names[i]) {
            gw_error_set(GW_ERROR_VALUE, "%s%s%s", message, separator, names[i]);
            separator = i == count - 2 ? " or " : ", ";
        }
    }
    return GW_ERROR_VALUE;
}

gw_status gw_size_product(int64_t a, int64_t b, int64_t *product) {
    if (a < 0 || b < 0 || __builtin_mul_overflow(a, b, product) || *product > (int64_t)1 << 62)
        return GW_FAIL(GW_ERROR_MEMORY, "a size of %lld x %lld is beyond any memory", (long long)a,
                       (long long)b);
    return GW_OK;
}
