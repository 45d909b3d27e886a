/* The fastest way for a CPU to count long rows of 8- and 16-bit values. It makes about one
 * increment a cycle, so counting 16-bit words takes bytes two at a time; and with one byte for each
 * word's counter, most of the table stays in the L1 cache. A counter that wraps passes its 256 on.
 */
#include "histogram/cpu/cpu.h"

enum {
    TURN = 32,          /* words; a cache line */
    SAMPLED = 16,       /* words looked at to judge a segment */
    NARROW_SPAN = 4096, /* values whose 32-bit counters fit the L1 cache */
    MOST_REPEATS = 6    /* among them: beyond this, increments would mostly wait for each other */
};

GW_INLINE unsigned word_at(const char *words, int64_t i, bool swapped) {
    return gw_element_read(words + 2 * i, GW_UINT16, swapped).u16;
}

static void pass_on(const gw_word_counters *counters, int channel, unsigned word, uint32_t count) {
    if (counters->bits) {
        counters->totals[channel * counters->pitch + gw_bits_key(counters->bits, word)] += count;
    } else {
        counters->totals[word % 256] += count;
        counters->totals[word / 256] += count;
    }
}

/* Whether each word is its own key. */
static bool keys_are_words(const gw_by_bits *bits) {
    return bits && (bits->flip | bits->shift | bits->first) == 0 && bits->last >= UINT16_MAX;
}

/* Inlined with a constant byte order and number of channels. */
GW_INLINE int count_words(const gw_word_counters *counters, const char *words, int count,
                          bool swapped, int channels) {
    const int turn = channels == 3 ? 24 : TURN;
    uint8_t *small = counters->small;
    uint32_t *totals = counters->totals;
    const int64_t pitch = counters->pitch;
    int repeats = 0;
    int64_t least = UINT16_MAX, most = 0;
    count -= count % turn;
    if (count == 0)
        return 0;
    for (int i = 0; i < SAMPLED; i++) {
        const int place = i * (count / SAMPLED);
        const unsigned word = word_at(words, place, swapped);
        repeats += word == word_at(words, place + channels, swapped);
        least = gw_min(least, word);
        most = gw_max(most, word);
    }
    if (repeats > MOST_REPEATS)
        return 0;
    /* Close values would crowd into a few words of byte counters, and wait for each other there. */
    const bool narrow = most - least < NARROW_SPAN && keys_are_words(counters->bits);
    const char *end = words + 2 * count;
    for (; narrow && words < end; words += 2 * turn) {
        __builtin_prefetch(words + 2 * GW_SEGMENT);
#pragma GCC unroll 32
        for (int i = 0; i < turn; i++)
            totals[i % channels * pitch + word_at(words, i, swapped)]++;
    }
    for (; words < end; words += 2 * turn) {
        __builtin_prefetch(words + 2 * GW_SEGMENT);
#pragma GCC unroll 32
        for (int i = 0; i < turn; i++) {
            const unsigned word = word_at(words, i, swapped);
            if (__builtin_expect(++(small + i % channels * GW_WORDS)[word] == 0, 0))
                pass_on(counters, i % channels, word, 256);
        }
    }
    return count;
}

int gw_count_words(const gw_word_counters *counters, const char *words, int count) {
    if (counters->channels == 3)
        return count_words(counters, words, count, false, 3);
    return counters->swapped ? count_words(counters, words, count, true, 1)
                             : count_words(counters, words, count, false, 1);
}

void gw_drain_words(const gw_word_counters *counters) {
    static const uint8_t zeros[256];
    for (int i = 0; i < 256 * counters->channels; i++) {
        const int high = i % 256;
        uint32_t *restrict totals = counters->totals + i / 256 * counters->pitch;
        uint8_t *restrict row = counters->small + 256 * i;
        if (memcmp(row, zeros, sizeof zeros) == 0)
            continue;
        if (counters->bits) {
            const gw_by_bits bits = *counters->bits;
            for (int low = 0; low < 256; low++)
                totals[gw_bits_key(&bits, 256 * high + low)] += row[low];
        } else {
            uint32_t sum = 0;
            for (int low = 0; low < 256; low++) {
                totals[low] += row[low];
                sum += row[low];
            }
            totals[high] += sum;
        }
        memset(row, 0, 256);
    }
}
