/* The distance transform's pass along x and its near search, on GW_SEARCH_LINES cells at a time. */
#include "cpu/simd.h"
#include "regions/cpu/cpu.h"

#if GW_REAL_BYTES == 4
typedef uint32_t cost;
#define NO_COST GW_NO_COST
#define FAR ((real_int)1 << 20) /* beyond any row */
#else
typedef double cost;
#define NO_COST INFINITY
#define FAR ((real_int)1 << 60)
#endif

enum {
    CELLS = GW_SEARCH_LINES,
    ROUND = 2, /* distances searched between two looks at whether to go on */
    AHEAD = 12 /* rows that are prefetched */
};

GW_INLINE cost lesser(cost a, cost b) {
    return a < b ? a : b;
}

GW_INLINE bool any_reaches(const cost *costs, cost least) {
    typedef cost vcost __attribute__((vector_size(GW_VECTOR_BYTES)));
    vint reaches = {0};
    GW_UNROLL for (int i = 0; i < CELLS; i += GW_LANES) reaches |=
        (vcost)vload((const real *)costs + i) >= least;
    return vany(reaches);
}

/* gw_pass_store() for `count` of CELLS costs. Under 2^24, a float's root has the same bits. */
static void store(const gw_pass *pass, int64_t cell, const cost *restrict costs, int count) {
    const double scale = pass->scale;
    float floats[CELLS];
    double doubles[CELLS];
    char *to = (char *)pass->to + cell * pass->to_bytes;
    const void *from = costs;
    if (pass->last && pass->whole && pass->to_bytes == 4 && scale == 1 &&
        !any_reaches(costs, 1 << 24)) {
        for (int i = 0; i < CELLS; i++)
            floats[i] = sqrtf((float)(int32_t)costs[i]);
        from = floats;
    } else if (pass->last) {
        for (int i = 0; i < CELLS; i++)
            doubles[i] = sqrt(costs[i] == NO_COST ? INFINITY : (double)costs[i]) * scale;
        for (int i = 0; i < CELLS; i++)
            floats[i] = (float)doubles[i];
        from = pass->to_bytes == 4 ? (void *)floats : doubles;
    }
    if (count == CELLS && pass->to_bytes == 4)
        memcpy(to, from, CELLS * 4);
    else
        memcpy(to, from, count * pass->to_bytes);
}

/* ---- Along x ---- */

/* The first zero of a row from word `word` on. */
static real_int next_zero(const uint64_t *zeros, int64_t word, int64_t words) {
    while (word < words && zeros[word] == 0)
        word++;
    return word < words ? (real_int)(word * CELLS + __builtin_ctzll(zeros[word])) : FAR;
}

/* Raises the gaps of a word at `x` to those between two zeros, which are negative elsewhere. */
GW_INLINE void span_gaps(real_int *gaps, real_int x, real_int left, real_int right) {
    for (int i = 0; i < CELLS; i++) {
        const real_int behind = x + i - left, ahead = right - x - i;
        const real_int gap = behind < ahead ? behind : ahead;
        gaps[i] = gap > gaps[i] ? gap : gaps[i];
    }
}

static void note_sites(const uint64_t *zeros, int64_t x, const real_int *gaps, int count,
                       int32_t *sites) {
    for (int i = 0; i < count; i++) {
        const int64_t left = x + i - gaps[i];
        const bool is_left = left >= 0 && zeros[left / CELLS] >> left % CELLS & 1;
        sites[i] = gaps[i] > FAR / 2 ? -1 : (int32_t)(is_left ? left : x + i + gaps[i]);
    }
}

static void pass_row(const gw_pass *pass, const uint64_t *zeros, int64_t row) {
    const int64_t words = gw_divide_up(pass->length, CELLS);
    const cost weight = (cost)pass->weight;
    real_int left = -FAR, beyond = next_zero(zeros, 0, words);
    const bool lacks_zeros = beyond == FAR;
    for (int64_t word = 0; word < words; word++) {
        const real_int x = (real_int)(word * CELLS);
        const int count = (int)gw_min(pass->length - x, CELLS);
        real_int gaps[CELLS] = {0};
        cost costs[CELLS];
        if (zeros[word])
            beyond = next_zero(zeros, word + 1, words);
        for (uint64_t rest = ~zeros[word]; rest;) {
            const int start = __builtin_ctzll(rest);
            const uint64_t carried = rest + (rest & (0 - rest)); /* into the zero after the run */
            span_gaps(gaps, x, start ? x + start - 1 : left,
                      carried ? x + __builtin_ctzll(carried) : beyond);
            rest &= carried;
        }
        if (zeros[word])
            left = x + CELLS - 1 - __builtin_clzll(zeros[word]);
        for (int i = 0; i < CELLS; i++)
            costs[i] = lacks_zeros ? NO_COST : weight * ((cost)gaps[i] * (cost)gaps[i]);
        store(pass, row * pass->length + x, costs, count);
        if (pass->sites)
            note_sites(zeros, x, gaps, count, pass->sites + row * pass->length + x);
    }
}

/* ---- Along the other axes ---- */

/* CELLS costs `by` along the lines from `at`. Outside, and beyond `count`, there are none. */
GW_INLINE const cost *costs_at(const gw_pass *pass, const cost *own, int64_t at, int64_t by,
                               int count, const cost *none, cost *spare) {
    if (at + by < 0 || at + by >= pass->length)
        return none;
    return count == CELLS ? own + by * pass->inner
                          : memcpy(spare, own + by * pass->inner, count * sizeof(cost));
}

/* `none` holds NO_COST. Lines beyond `count` have cost 0, so they never prolong the search. */
GW_INLINE void search_cells(const gw_search *search, int64_t cell, int64_t at, int count,
                            const cost *none, bool with_sites, uint8_t *doubtful) {
    const gw_pass *pass = &search->pass;
    const cost *own = (const cost *)pass->from + cell;
    cost best[CELLS], spare[2][CELLS];
    int32_t sites[CELLS];
    if (count < CELLS) {
        memset(best, 0, sizeof best);
        memset(spare, 0, sizeof spare);
    }
    memcpy(best, own, count * sizeof(cost));
    for (int i = 0; i < CELLS && with_sites; i++)
        sites[i] = (int32_t)at;
    int r = 1;
    while (r <= GW_REACH && r < pass->length && any_reaches(best, (cost)search->steps[r]))
        for (const int end = r + ROUND; r < end; r++) {
            const cost step = (cost)search->steps[r];
            const cost *before = costs_at(pass, own, at, -r, count, none, spare[0]);
            const cost *after = costs_at(pass, own, at, r, count, none, spare[1]);
            for (int i = 0; i < CELLS; i++) {
                const cost nearest = lesser(before[i], after[i]) + step;
                const bool is_before = before[i] + step <= lesser(best[i], nearest);
                if (with_sites)
                    sites[i] = is_before           ? (int32_t)(at - r)
                               : nearest < best[i] ? (int32_t)(at + r)
                                                   : sites[i];
                best[i] = lesser(best[i], nearest);
            }
        }
    if (r > GW_REACH && pass->length > GW_REACH + 1)
        for (int i = 0; i < count; i++)
            doubtful[i] |= best[i] >= (cost)search->steps[GW_REACH + 1];
    cost found[CELLS]; /* so that `best` can stay in registers */
    memcpy(found, best, sizeof found);
    store(pass, cell, found, count);
    for (int i = 0; i < count && with_sites; i++)
        pass->sites[cell + i] = found[i] == NO_COST ? -1 : sites[i];
}

static void search_lines(const gw_search *search, int64_t first, int lines, uint8_t *doubtful) {
    const gw_pass *pass = &search->pass;
    cost none[CELLS];
    for (int i = 0; i < CELLS; i++)
        none[i] = NO_COST;
    for (int64_t at = 0; at < pass->length; at++)
        for (int line = 0; line < lines; line += CELLS) {
            const int64_t cell = first + at * pass->inner + line;
            const int count = (int)gw_min(lines - line, CELLS);
            if (doubtful[line] && !memchr(doubtful + line, 0, count))
                continue;
            for (int i = 0; i < CELLS && at + AHEAD < pass->length; i += GW_LINE_CELLS)
                __builtin_prefetch((const cost *)pass->from + cell + AHEAD * pass->inner + i, 0, 2);
            if (pass->sites)
                search_cells(search, cell, at, count, none, true, doubtful + line);
            else if (count < CELLS)
                search_cells(search, cell, at, count, none, false, doubtful + line);
            else
                search_cells(search, cell, at, CELLS, none, false, doubtful + line);
        }
}

const gw_cost_kernels GW_REAL_NAME(gw_costs) = {pass_row, search_lines};
