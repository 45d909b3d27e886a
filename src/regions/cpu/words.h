/* Walking the words of a mask, and moving them between cells and bits: for vector sources. */
#ifndef GW_REGIONS_CPU_WORDS_H
#define GW_REGIONS_CPU_WORDS_H

#include "cpu/simd_signs.h"
#include "regions/cpu/cpu.h"

/* A word of a task's share, and the cells under it. */
typedef struct cursor {
    int64_t word, end, cell, x;
    int cells;
} cursor;

GW_INLINE cursor cursor_begin(const gw_bits *bits, int64_t task) {
    const int64_t word = task * GW_TASK_WORDS, width = bits->mask.size[GW_X];
    const int64_t x = word % bits->per_row * GW_WORD_CELLS;
    return (cursor){word, gw_min(word + GW_TASK_WORDS, bits->count),
                    word / bits->per_row * width + x, x, (int)gw_min(width - x, GW_WORD_CELLS)};
}

GW_INLINE void cursor_advance(cursor *at, int64_t width) {
    at->word++;
    at->cell += at->cells;
    at->x = at->x + at->cells < width ? at->x + at->cells : 0;
    at->cells = (int)gw_min(width - at->x, GW_WORD_CELLS);
}

#define EACH_WORD(at, bits, task)                                                                  \
    for (cursor at = cursor_begin(bits, task); (at).word < (at).end;                               \
         cursor_advance(&(at), (bits)->mask.size[GW_X]))

#define FLAG_CELLS(type)                                                                           \
    for (int i = 0; i < GW_WORD_CELLS; i++)                                                        \
    flags[i] = ((const type *)cells)[i] & (type)mask->significant ? UINT8_MAX : 0

GW_INLINE uint64_t pack_word(const gw_mask *mask, const void *cells) {
    uint8_t flags[GW_WORD_CELLS];
    switch (mask->bytes) {
    case 1: FLAG_CELLS(uint8_t); break;
    case 2: FLAG_CELLS(uint16_t); break;
    case 4: FLAG_CELLS(uint32_t); break;
    default: FLAG_CELLS(uint64_t);
    }
    return vsigns(flags);
}

/* The word of a mask of the cursor's shape, or with `of_zeros` its complement. */
GW_INLINE uint64_t read_word(const gw_mask *mask, const cursor *at, bool of_zeros) {
    const char *cells = mask->data + at->cell * mask->bytes;
    uint64_t word;
    if (at->cell + GW_WORD_CELLS <= mask->rows * mask->size[GW_X]) {
        word = pack_word(mask, cells);
    } else {
        uint64_t last[GW_WORD_CELLS] = {0};
        word = pack_word(mask, memcpy(last, cells, at->cells * mask->bytes));
    }
    return (of_zeros ? ~word : word) & UINT64_MAX >> (GW_WORD_CELLS - at->cells);
}

/* Stores the cursor's cells of a mask of bytes. */
GW_INLINE void write_word(uint8_t *bytes, const cursor *at, uint64_t word) {
    vspread(word, at->cells, bytes + at->cell);
}

#endif
