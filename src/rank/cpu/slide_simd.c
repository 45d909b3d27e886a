/* Any rank of a large window. A tile's cells are sorted once, so that each has a place of its own.
 * The window is then a set of bits, of which a step along x changes two for each chord, and the
 * result lies near the last one. */
#include "cpu/simd.h"
#include "rank/cpu/cpu.h"

enum {
    WORD = 64
};

typedef struct sliding {
    const uint32_t *place; /* of each cell, in sorted order */
    uint32_t numbers;      /* the places from here on hold NaNs */
    uint64_t *bits;
    int64_t word;        /* where the last result was */
    int64_t below, nans; /* of the window's cells: those in earlier words, and the NaNs */
} sliding;

/* A radix sort of the cells' numbers, from the lowest byte. Returns which array holds them. */
static int sort(const uint8_t *keys, int bytes, int64_t cells, uint32_t *const order[2]) {
    const bool little = __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__;
    int from = 0;
    for (int64_t i = 0; i < cells; i++)
        order[0][i] = (uint32_t)i;
    for (int byte = 0; byte < bytes; byte++) {
        const uint8_t *digits = keys + (little ? byte : bytes - 1 - byte);
        uint32_t next[256] = {0};
        for (int64_t i = 0; i < cells; i++)
            next[digits[i * bytes]]++;
        if (next[digits[0]] == cells)
            continue;
        for (uint32_t digit = 0, start = 0; digit < 256; digit++) {
            const uint32_t count = next[digit];
            next[digit] = start;
            start += count;
        }
        const uint32_t *unsorted = order[from];
        uint32_t *sorted = order[from ^= 1];
        for (int64_t i = 0; i < cells; i++)
            sorted[next[digits[(int64_t)unsorted[i] * bytes]]++] = unsorted[i];
    }
    return from;
}

/* `change` is 1 for a cell that enters, and -1 for one that leaves. */
GW_INLINE void toggle(sliding *s, int64_t cell, int change) {
    const uint32_t place = s->place[cell];
    s->bits[place / WORD] ^= (uint64_t)1 << place % WORD;
    s->below += change * (place / WORD < s->word);
    s->nans += change * (place >= s->numbers);
}

GW_INLINE int64_t find(sliding *s, int64_t rank) {
    while (s->below > rank)
        s->below -= __builtin_popcountll(s->bits[--s->word]);
    for (int held; s->below + (held = __builtin_popcountll(s->bits[s->word])) <= rank; s->word++)
        s->below += held;
    uint64_t bits = s->bits[s->word];
    for (int64_t skipped = s->below; skipped < rank; skipped++)
        bits &= bits - 1;
    return s->word * WORD + __builtin_ctzll(bits);
}

/* The results of a row whose first window starts at `first`. */
static void slide_row(const gw_rank_pass *pass, sliding s, int64_t first, int64_t width,
                      const uint32_t *order, const char *tile, char *result) {
    const int32_t *chords = pass->table.data, *end = chords + pass->entries;
    const int64_t count = pass->window.count;
    const int bytes = gw_element_size(pass->dtype);
    memset(s.bits, 0, pass->tile.cells / 8);
    for (const int32_t *chord = chords; chord < end; chord += 2)
        for (int64_t cell = chord[0]; cell < chord[1]; cell++)
            toggle(&s, first + cell, 1);
    for (int64_t at = first;; at++) {
        const int64_t rank = gw_rank_among(pass->rank, count, s.nans, pass->omits);
        const char *found = tile + (int64_t)order[find(&s, rank)] * bytes;
        gw_element_write(result + at * bytes, pass->dtype, false,
                         gw_element_read(found, pass->dtype, false));
        if (at + 1 == first + width)
            return;
        for (const int32_t *chord = chords; chord < end; chord += 2) {
            toggle(&s, at + chord[0], -1);
            toggle(&s, at + chord[1], 1);
        }
    }
}

static void slide(const gw_rank_pass *pass, const int64_t size[3], const void *tile, void *result,
                  void *scratch) {
    const int64_t cells = pass->tile.planes * pass->tile.rows * pass->tile.pitch;
    const int bytes = gw_element_size(pass->dtype);
    uint32_t *const arrays[] = {scratch, (uint32_t *)scratch + pass->tile.cells};
    const int sorted = sort(tile, bytes, cells, arrays);
    const uint32_t *order = arrays[sorted];
    uint32_t *place = arrays[!sorted];
    for (int64_t i = 0; i < cells; i++)
        place[order[i]] = (uint32_t)i;
    sliding s = {.place = place,
                 .numbers = (uint32_t)cells,
                 .bits = (uint64_t *)(arrays[1] + pass->tile.cells)};
    while (pass->keys.is_float && s.numbers > 0 &&
           memcmp((const char *)tile + (int64_t)order[s.numbers - 1] * bytes, &pass->keys.nan,
                  bytes) == 0)
        s.numbers--;
    for (int64_t z = 0; z < size[GW_Z]; z++)
        for (int64_t y = 0; y < size[GW_Y]; y++)
            slide_row(pass, s, (z * pass->tile.rows + y) * pass->tile.pitch, size[GW_X], order,
                      tile, result);
}

const gw_rank_slider GW_SIMD_NAME(gw_rank_sliding) = {slide};
