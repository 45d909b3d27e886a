/* The kernels of binary morphology. */
#include "regions/cpu/words.h"

typedef uint64_t vwords __attribute__((vector_size(GW_VECTOR_BYTES)));

enum {
    LANES = GW_VECTOR_BYTES / sizeof(uint64_t),
    TOGETHER = 4, /* vectors that share each tap's look-up */
    BLOCK_BITS = TOGETHER * LANES * GW_WORD_CELLS
};

/* The word of the string that is under a cursor, given that of the cursor's last place or NULL. */
GW_INLINE uint64_t *follow(const gw_packing *packing, const cursor *at, uint64_t *last) {
    if (last && at->x > 0)
        return last + 1;
    const int64_t start = gw_bit_row_start(packing->rows, at->word / packing->bits.per_row);
    return packing->bits.words + (start + at->x) / GW_WORD_CELLS;
}

static void pack(void *data, int64_t task, int worker) {
    const gw_packing packing = *(const gw_packing *)data;
    const gw_mask *mask = &packing.bits.mask;
    uint64_t *word = NULL;
    (void)worker;
    EACH_WORD(at, &packing.bits, task) {
        word = follow(&packing, &at, word);
        *word = mask->data ? read_word(mask, &at, packing.bits.of_zeros)
                           : UINT64_MAX >> (GW_WORD_CELLS - at.cells);
    }
}

static void unpack(void *data, int64_t task, int worker) {
    const gw_packing packing = *(const gw_packing *)data;
    uint64_t *word = NULL;
    (void)worker;
    EACH_WORD(at, &packing.bits, task) {
        word = follow(&packing, &at, word);
        write_word((uint8_t *)packing.bits.mask.data, &at, packing.bits.of_zeros ? ~*word : *word);
    }
}

GW_INLINE vwords load(const uint64_t *at) {
    vwords vector;
    memcpy(&vector, at, sizeof vector);
    return vector;
}

/* The AND of the taps, for the block of words from `words` on. */
GW_INLINE void meet(const gw_bit_fold *fold, const uint64_t *words, vwords all[TOGETHER]) {
    GW_UNROLL
    for (int i = 0; i < TOGETHER; i++)
        all[i] = ~(vwords){0};
    for (int tap = 0; tap < fold->taps; tap++) {
        const uint64_t *from = words + (uint64_t)fold->tap[tap] / GW_WORD_CELLS;
        const uint64_t shift = (uint64_t)fold->tap[tap] % GW_WORD_CELLS;
        const uint64_t flip = 0 - (uint64_t)(fold->negated >> tap & 1);
        GW_UNROLL
        for (int i = 0; i < TOGETHER; i++, from += LANES) {
            const vwords low = load(from);
            all[i] &= (shift ? low >> shift | load(from + 1) << (64 - shift) : low) ^ flip;
        }
    }
}

static gw_bit_range fold_part(const gw_bit_fold *given, uint64_t *words, gw_bit_range part) {
    const gw_bit_fold fold = *given;
    const uint64_t flip = fold.negates ? UINT64_MAX : 0;
    gw_bit_range changed = {INT64_MAX, 0};
    for (int64_t bit = part.first; bit < part.end; bit += BLOCK_BITS) {
        uint64_t *at = words + bit / GW_WORD_CELLS;
        vwords all[TOGETHER], changes = {0};
        meet(&fold, at, all);
        GW_UNROLL
        for (int i = 0; i < TOGETHER; i++, at += LANES) {
            if (fold.last) {
                const vwords kept = load(at + fold.kept / GW_WORD_CELLS);
                const vwords change =
                    (all[i] ^ flip ^ kept) & load(at + fold.movable / GW_WORD_CELLS);
                all[i] = kept ^ change;
                changes |= change;
            }
            memcpy(at + fold.to / GW_WORD_CELLS, &all[i], sizeof *all);
        }
        if (vany((vint)changes != 0))
            changed = (gw_bit_range){gw_min(changed.first, bit), bit + BLOCK_BITS};
    }
    return changed;
}

const gw_bit_kernels GW_SIMD_NAME(gw_bit_strings) = {pack, unpack, fold_part};
