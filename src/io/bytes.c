#include "io/bytes.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

uint64_t gw_unsigned_at(const void *at, int bytes, bool big_endian) {
    uint64_t value = 0;
    for (int i = 0; i < bytes; i++)
        value = value << 8 | ((const uint8_t *)at)[big_endian ? i : bytes - 1 - i];
    return value;
}

int64_t gw_signed_at(const void *at, int bytes, bool big_endian) {
    const uint64_t sign = (uint64_t)1 << (8 * bytes - 1);
    return (int64_t)((gw_unsigned_at(at, bytes, big_endian) ^ sign) - sign);
}

void gw_integer_put(void *at, int bytes, bool big_endian, uint64_t value) {
    for (int i = 0; i < bytes; i++)
        ((uint8_t *)at)[big_endian ? bytes - 1 - i : i] = (uint8_t)(value >> 8 * i);
}

void gw_bytes_swap(void *data, int64_t count, size_t element_bytes) {
    if (element_bytes == 2)
        for (uint16_t *at = data, *end = at + count; at < end; at++)
            *at = __builtin_bswap16(*at);
    else if (element_bytes == 4)
        for (uint32_t *at = data, *end = at + count; at < end; at++)
            *at = __builtin_bswap32(*at);
    else if (element_bytes == 8)
        for (uint64_t *at = data, *end = at + count; at < end; at++)
            *at = __builtin_bswap64(*at);
}

void gw_values_swap(void *data, int64_t count, gw_dtype dtype) {
    gw_bytes_swap(data, count * (gw_dtype_is_complex(dtype) ? 2 : 1),
                  gw_dtype_size(gw_dtype_part(dtype)));
}

static gw_status out_of_memory(int64_t count, size_t item_bytes) {
    return GW_FAIL(GW_ERROR_MEMORY, "out of memory: %.1f MiB more is needed",
                   (double)count * (double)item_bytes / (1 << 20));
}

gw_status gw_io_allocate(int64_t count, size_t item_bytes, void *memory) {
    void *made = calloc(count ? count : 1, item_bytes ? item_bytes : 1);
    memcpy(memory, &made, sizeof made);
    return made ? GW_OK : out_of_memory(count, item_bytes);
}

gw_status gw_io_grow(int64_t used, size_t item_bytes, void *memory, int64_t *capacity) {
    if (used < *capacity)
        return GW_OK;
    void *items;
    memcpy(&items, memory, sizeof items);
    const int64_t wider = 2 * used + 16;
    size_t bytes;
    void *moved = __builtin_mul_overflow(wider, item_bytes, &bytes) ? NULL : realloc(items, bytes);
    if (!moved)
        return out_of_memory(wider, item_bytes);
    memcpy(memory, &moved, sizeof moved);
    *capacity = wider;
    return GW_OK;
}

bool gw_path_ends_with(const char *path, const char *suffix) {
    const size_t whole = strlen(path), tail = strlen(suffix);
    return whole >= tail && strcasecmp(path + whole - tail, suffix) == 0;
}

bool gw_path_find_partner(const char *path, const char *own, const char *other, char *partner) {
    const size_t length = strlen(path) - (gw_path_ends_with(path, ".gz") ? 3 : 0);
    const size_t stem = length - strlen(own);
    if (length < strlen(own) || length + sizeof ".gz" > GW_PATH_BYTES ||
        strncasecmp(path + stem, own, strlen(own)) != 0)
        return false;
    memcpy(partner, path, stem);
    for (size_t i = stem; i < length; i++)
        partner[i] =
            (char)(isupper((unsigned char)path[i]) ? toupper(other[i - stem]) : other[i - stem]);
    partner[length] = '\0';
    if (access(partner, F_OK) == 0)
        return true;
    memcpy(partner + length, ".gz", sizeof ".gz");
    return access(partner, F_OK) == 0;
}

gw_status gw_path_blame(const char *path, gw_status status) {
    enum {
        MOST_SHOWN = 600 /* leaves room in the message for the cause */
    };
    if (status == GW_OK)
        return GW_OK;
    const size_t length = strlen(path);
    const bool cut = length > MOST_SHOWN;
    return GW_FAIL(status, "%s%s: %s", cut ? "..." : "", cut ? path + length - MOST_SHOWN : path,
                   gw_last_error());
}
