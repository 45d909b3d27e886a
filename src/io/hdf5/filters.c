#include "io/hdf5/filters.h"

#include <string.h>

/* With a constant size, the compiler turns these loops into vector shuffles. */
GW_INLINE void transpose(const uint8_t *restrict from, size_t count, size_t size, bool undo,
                         uint8_t *restrict to) {
    for (size_t i = 0; i < count; i++)
        for (size_t byte = 0; byte < size; byte++)
            to[undo ? i * size + byte : byte * count + i] =
                from[undo ? byte * count + i : i * size + byte];
}

GW_INLINE void shuffle(const uint8_t *from, size_t bytes, size_t size, bool undo, uint8_t *to) {
    const size_t count = bytes / size;
    switch (size) {
    case 2: transpose(from, count, 2, undo, to); break;
    case 4: transpose(from, count, 4, undo, to); break;
    case 8: transpose(from, count, 8, undo, to); break;
    default: transpose(from, count, size, undo, to);
    }
    memcpy(to + count * size, from + count * size, bytes % size);
}

void gw_shuffle(const uint8_t *from, size_t bytes, size_t value_bytes, uint8_t *to) {
    shuffle(from, bytes, value_bytes, false, to);
}

void gw_unshuffle(const uint8_t *from, size_t bytes, size_t value_bytes, uint8_t *to) {
    shuffle(from, bytes, value_bytes, true, to);
}

/* Over big-endian pairs of bytes, modulo 65535, in which 0 has two spellings. */
bool gw_fletcher32_strip(const uint8_t *data, size_t *bytes) {
    enum {
        MODULUS = 65535,
        STRETCH = 1 << 20 /* bytes, over which the sums cannot overflow */
    };
    if (*bytes < 4)
        return false;
    const size_t length = *bytes -= 4;
    uint64_t low = 0, high = 0;
    for (size_t i = 0; i < length; low %= MODULUS, high %= MODULUS) {
        for (const size_t end = gw_min((int64_t)i + STRETCH, (int64_t)length); i < end; i += 2) {
            low += data[i] << 8 | (i + 1 < length ? data[i + 1] : 0);
            high += low;
        }
    }
    return gw_unsigned_at(data + length, 2, false) % MODULUS == low &&
           gw_unsigned_at(data + length + 2, 2, false) % MODULUS == high;
}

/* A byte under 32 counts the literals that follow, less 1. Any other starts a match: its top 3 bits
 * are the length less 2, to which a byte is added if all are set, and the others lead the distance.
 */
bool gw_lzf_unpack(const uint8_t *from, size_t *bytes, uint8_t *to, size_t room) {
    size_t made = 0;
    for (const uint8_t *end = from + *bytes; from < end;) {
        const size_t code = *from++, left = end - from;
        size_t length = code < 32 ? code + 1 : (code >> 5) + 2;
        if (left < (code < 32 ? length : length == 9 ? 2 : 1))
            return false;
        length += code >> 5 == 7 ? *from++ : 0;
        const size_t distance = code < 32 ? 0 : ((code & 31) << 8 | *from++) + 1;
        if (length > room - made || distance > made)
            return false;
        if (distance == 0 || distance >= length)
            memcpy(to + made, distance ? to + made - distance : from, length);
        else
            for (size_t i = made; i < made + length; i++)
                to[i] = to[i - distance];
        from += distance ? 0 : length;
        made += length;
    }
    *bytes = made;
    return true;
}
