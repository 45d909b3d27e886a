/* The body of keys*_simd.c: the kernels of rank/cpu/cpu.h for cells of GW_KEY_BITS bits. */
#include "rank/cpu/cpu.h"

#include "cpu/simd_order.h"

typedef vkey lanes;
#define lanes_min vkey_min
#define lanes_max vkey_max
#define GW_NETWORK GW_INLINE
#include "rank/network.h"

enum {
    LANES = GW_KEY_LANES,
    RAISED_CELLS = 4096 / sizeof(key), /* whose extremes stay in the first cache */
    TOGETHER = 4                       /* vectors that share each tap's look-up */
};

static const key ALL = (key)-1;

/* ---- Cells ---- */

GW_INLINE key swapped_if(bool swapped, key bits) {
    return swapped ? (key)(gw_swap64(bits) >> (64 - GW_KEY_BITS)) : bits;
}

GW_INLINE key lesser(key a, key b) {
    return a < b ? a : b;
}

/* Returns whether it met a NaN. A bool's key is that of 0 or 1. */
GW_INLINE bool load_cells(bool is_float, gw_rank_keys keys, key *restrict row,
                          const char *restrict at, int64_t stride, int64_t count, bool swapped) {
    key has_nan = 0;
    for (int64_t i = 0; i < count; i++) {
        key bits;
        memcpy(&bits, at + i * stride, sizeof bits);
        bits = swapped_if(swapped, bits);
        bits = GW_KEY_BITS == 8 ? lesser(bits, keys.is_bool ? 1 : ALL) : bits;
        has_nan |= is_float && GW_RANK_IS_NAN(key, keys, bits);
        row[i] =
            is_float ? GW_RANK_FLOAT_KEY(key, keys, bits) : GW_RANK_INTEGER_KEY(key, keys, bits);
    }
    return has_nan;
}

/* Constant strides let it vectorise. A row's last vector overlaps the one before. */
GW_INLINE bool load_as(bool is_float, gw_rank_keys keys, key *row, const char *at, int64_t stride,
                       int64_t count, bool swapped) {
    const int64_t last = count - LANES;
    if (stride == sizeof(key) && !swapped) {
        const bool has_nan = load_cells(is_float, keys, row, at, sizeof(key),
                                        last < 0 ? count : count & -LANES, false);
        return (last >= 0 && load_cells(is_float, keys, row + last, at + last * stride, sizeof(key),
                                        LANES, false)) ||
               has_nan;
    }
    if (GW_KEY_BITS == 8 && stride == 3) /* RGB */
        return load_cells(is_float, keys, row, at, 3, count, false);
    return load_cells(is_float, keys, row, at, stride, count, swapped);
}

static bool load(const gw_rank_keys *keys, void *row, const char *at, int64_t stride, int64_t count,
                 bool swapped) {
    return GW_KEY_BITS > 8 && keys->is_float
               ? load_as(true, *keys, row, at, stride, count, swapped)
               : load_as(false, *keys, row, at, stride, count, swapped);
}

GW_INLINE void store_cells(bool is_float, gw_rank_keys keys, const key *restrict row,
                           char *restrict at, int64_t stride, int64_t count, bool swapped) {
    for (int64_t i = 0; i < count; i++) {
        const key bits = swapped_if(swapped, is_float ? GW_RANK_FLOAT_BITS(key, keys, row[i])
                                                      : GW_RANK_INTEGER_KEY(key, keys, row[i]));
        memcpy(at + i * stride, &bits, sizeof bits);
    }
}

GW_INLINE void store_as(bool is_float, gw_rank_keys keys, const key *row, char *at, int64_t stride,
                        int64_t count, bool swapped) {
    const int64_t last = count - LANES;
    if (stride != sizeof(key) || swapped) {
        store_cells(is_float, keys, row, at, stride, count, swapped);
        return;
    }
    store_cells(is_float, keys, row, at, sizeof(key), last < 0 ? count : count & -LANES, false);
    if (last >= 0)
        store_cells(is_float, keys, row + last, at + last * stride, sizeof(key), LANES, false);
}

static void store(const gw_rank_keys *keys, const void *row, char *at, int64_t stride,
                  int64_t count, bool swapped) {
    if (GW_KEY_BITS > 8 && keys->is_float)
        store_as(true, *keys, row, at, stride, count, swapped);
    else
        store_as(false, *keys, row, at, stride, count, swapped);
}

/* Types as wide as a key. */
#define FLOAT_TYPE (GW_KEY_BITS == 32 ? GW_FLOAT32 : GW_FLOAT64)
#define UNSIGNED_TYPE GW_JOIN(GW_UINT, GW_KEY_BITS, )
#define SIGNED_TYPE GW_JOIN(GW_INT, GW_KEY_BITS, )

/* gw_rank_updated() for FLOAT_TYPE or an integer, in a form that compilers vectorise. */
GW_INLINE key updated(gw_rank_update update, bool is_float, key term, key total) {
    union {
        key bits;
#if GW_KEY_BITS == 32
        float value;
#else
        double value;
#endif
    } a = {term}, b = {total};
    if (!is_float)
        return (key)GW_RANK_UPDATED(update, term, total);
    b.value = GW_RANK_UPDATED(update, a.value, b.value);
    return b.bits;
}

GW_INLINE void accumulate_as(gw_rank_update update, gw_dtype dtype, const key *a, key *b,
                             int64_t count) {
    for (int64_t i = 0; i < count; i++)
        b[i] = (key)gw_rank_bits(gw_rank_updated(update, gw_element_of_bits(a[i], dtype),
                                                 gw_element_of_bits(b[i], dtype), dtype),
                                 dtype);
}

/* gw_rank_excess() in whole vectors; a bool is first brought down to 1. */
static void exceed(gw_rank_keys keys, const key *high, key *low, int64_t count) {
    const key sign = (key)keys.sign, most = keys.is_bool ? 1 : (key)~sign;
    for (int64_t i = 0; i < count; i += LANES) {
        const vkey cap = (vkey){0} + (key)(keys.is_bool ? most : ALL);
        const vkey x = vkey_min(vkey_load(high + i), cap) ^ sign, y = vkey_load(low + i) ^ sign;
        vkey_store(low + i, vkey_min(vkey_max(x, y) - y, (vkey){0} + most));
    }
}

static void accumulate(gw_rank_update update, gw_dtype dtype, const void *a, void *b,
                       int64_t count) {
    const gw_rank_keys keys = gw_rank_keys_of(dtype, false, false);
    if (GW_KEY_BITS >= 32 && keys.is_float && update == GW_RANK_EXCESS)
        accumulate_as(GW_RANK_EXCESS, FLOAT_TYPE, a, b, count);
    else if (GW_KEY_BITS == 16 && keys.is_float)
        accumulate_as(update, dtype, a, b, count);
    else if (update == GW_RANK_EXCESS)
        exceed(keys, a, b, count);
    else if (GW_KEY_BITS == 8 && keys.is_bool)
        accumulate_as(GW_RANK_ADD, GW_BOOL, a, b, count);
    else
        for (int64_t i = 0; i < count; i++)
            ((key *)b)[i] = updated(update, GW_KEY_BITS >= 32 && keys.is_float, ((const key *)a)[i],
                                    ((key *)b)[i]);
}

/* ---- Minima ---- */

static void fold(void *memory, const int32_t *taps, int tap_count, int32_t to, int32_t count,
                 uintptr_t ahead) {
    for (key *at = memory, *end = at + count; at < end; at += TOGETHER * LANES) {
        vkey least[TOGETHER];
        for (int i = 0; ahead && i < TOGETHER * GW_VECTOR_BYTES / GW_LINE_BYTES;
             i++, ahead += GW_LINE_BYTES)
            __builtin_prefetch((const void *)ahead, 0, 2);
        GW_UNROLL
        for (int i = 0; i < TOGETHER; i++)
            least[i] = vkey_load(at + taps[0] + i * LANES);
        for (int tap = 1; tap < tap_count; tap++) {
            GW_UNROLL
            for (int i = 0; i < TOGETHER; i++)
                least[i] = vkey_min(least[i], vkey_load(at + taps[tap] + i * LANES));
        }
        GW_UNROLL
        for (int i = 0; i < TOGETHER; i++)
            vkey_store(at + to + i * LANES, least[i]);
    }
}

/* ---- Small medians ---- */

#define READ(y, i) vkey_load(from + (y)*pitch + (i) / side * plane + (i) % side * colours)
#define WRITE(y, value) vkey_store(to + (y)*pitch, value)

GW_INLINE void march(int side, int count, int colours, const key *from, key *to, int64_t pitch,
                     int64_t plane, int rows) {
    GW_NETWORK_MARCH(side, count, rows, READ, WRITE);
}

static void network(const gw_rank_pass *pass, int colours, const int64_t size[3], const void *tile,
                    void *result) {
    const int64_t pitch = pass->tile.pitch * colours, plane = pass->tile.rows * pitch;
    const gw_network shape = gw_rank_network(pass);
    const int rows = (int)size[GW_Y];
    for (int64_t z = 0; z < size[GW_Z]; z++)
        for (int64_t x = 0; x < size[GW_X] * colours; x += LANES) {
            const key *from = (const key *)tile + z * plane + x;
            key *to = (key *)result + z * plane + x;
            if (shape == GW_NETWORK_3X3)
                march(3, 3, colours, from, to, pitch, plane, rows);
            else if (shape == GW_NETWORK_5X5)
                march(5, 5, colours, from, to, pitch, plane, rows);
            else if (shape == GW_NETWORK_7X7)
                march(7, 7, colours, from, to, pitch, plane, rows);
            else
                march(3, 9, colours, from, to, pitch, plane, rows);
        }
}

/* ---- Any rank of a small window ---- */

/* How many of each window's values are below its bound. */
GW_INLINE void count_below(const key *at, const int32_t *offsets, int cells, int colours,
                           const vkey bound[TOGETHER], vkey below[TOGETHER]) {
    GW_UNROLL
    for (int i = 0; i < TOGETHER; i++)
        below[i] = (vkey){0};
    for (int cell = 0; cell < cells; cell++) {
        GW_UNROLL
        for (int i = 0; i < TOGETHER; i++)
            below[i] = vkey_count_less(
                below[i], vkey_load(at + offsets[cell] * colours + i * LANES), bound[i]);
    }
}

/* Finds each result a bit at a time: the greatest key with at most `rank` values below it. Only
 * the bits in `varying` are sought; `common` has the others. */
static void bisect(const gw_rank_pass *pass, int colours, bool has_nan, key varying, key common,
                   const key *from, key *to) {
    const int cells = (int)pass->window.count;
    vkey rank[TOGETHER], found[TOGETHER], bound[TOGETHER], below[TOGETHER];
    for (int i = 0; i < TOGETHER; i++) {
        rank[i] = (vkey){0} + (key)pass->rank;
        found[i] = (vkey){0} + common;
        bound[i] = (vkey){0} + ALL;
    }
    if (GW_KEY_BITS > 8 && has_nan) { /* a rank past the last number finds a NaN */
        count_below(from, pass->table.data, cells, colours, bound, below);
        for (int i = 0; i < TOGETHER; i++)
            rank[i] = pass->omits ? below[i] >> 1 : rank[i] | (vkey)(below[i] != (key)cells);
    }
    for (key bit = ALL - ALL / 2; bit; bit >>= 1) {
        if (!(varying & bit))
            continue;
        GW_UNROLL
        for (int i = 0; i < TOGETHER; i++)
            bound[i] = found[i] | bit;
        count_below(from, pass->table.data, cells, colours, bound, below);
        GW_UNROLL
        for (int i = 0; i < TOGETHER; i++)
            found[i] |= (vkey)(below[i] <= rank[i]) & bit;
    }
    for (int i = 0; i < TOGETHER; i++)
        vkey_store(to + i * LANES, found[i]);
}

static void count(const gw_rank_pass *pass, int colours, const int64_t size[3], bool has_nan,
                  const void *tile, void *result) {
    const int64_t pitch = pass->tile.pitch * colours, plane = pass->tile.rows * pitch;
    const key *cells = tile;
    key any = 0, every = ALL;
    for (int64_t i = 0; i < pass->tile.planes * plane; i++) {
        any |= cells[i];
        every &= cells[i];
    }
    for (int64_t z = 0; z < size[GW_Z]; z++) {
        const int64_t end = z * plane + (size[GW_Y] - 1) * pitch + size[GW_X] * colours;
        for (int64_t at = z * plane; at < end; at += TOGETHER * LANES)
            bisect(pass, colours, has_nan, any ^ every, every, cells + at, (key *)result + at);
    }
}

/* ---- Windows that are not flat ---- */

GW_INLINE void raise_as(gw_dtype dtype, const gw_rank_pass *pass, int colours, const key *from,
                        key *restrict to, int64_t count) {
    const gw_rank_keys keys = pass->keys;
    const gw_raised_cell *cells = pass->table.data;
    const bool is_float = gw_dtype_is_float(dtype), alone = pass->window.count == 1;
    const double first_offset = pass->first_offset;
    memset(to, 0xff, count * sizeof *to);
    for (int64_t nth = pass->window.count - 1; nth >= 0; nth--) {
        const int32_t *at = cells[nth].at;
        const key *under =
            from +
            ((at[GW_Z] * pass->tile.rows + at[GW_Y]) * pass->tile.pitch + at[GW_X]) * colours;
        const key offset = (key)cells[nth].bits;
        for (int64_t i = 0; i < count && (nth || is_float); i++) {
            const key sum = updated(GW_RANK_ADD, is_float, offset, under[i]);
            const key own =
                is_float ? GW_RANK_FLOAT_KEY(key, keys, sum) : GW_RANK_INTEGER_KEY(key, keys, sum);
            to[i] = lesser(own, to[i]);
        }
        for (int64_t i = 0; i < count && !(nth || is_float); i++) {
            const key rest = GW_RANK_INTEGER_KEY(key, keys, to[i]);
            const key bits =
                (key)gw_rank_with_first(under[i], first_offset, rest, alone, keys.invert, dtype);
            to[i] = GW_RANK_INTEGER_KEY(key, keys, bits);
        }
    }
}

static void raise_tile(const gw_rank_pass *pass, int colours, const int64_t size[3],
                       const void *tile, void *result) {
    const int64_t pitch = pass->tile.pitch * colours, plane = pass->tile.rows * pitch;
    for (int64_t z = 0; z < size[GW_Z]; z++) {
        const int64_t end = z * plane + (size[GW_Y] - 1) * pitch + size[GW_X] * colours;
        for (int64_t at = z * plane; at < end; at += RAISED_CELLS) {
            const key *from = (const key *)tile + at;
            const int64_t count = gw_min(end - at, RAISED_CELLS);
            if (GW_KEY_BITS >= 32 && pass->keys.is_float)
                raise_as(FLOAT_TYPE, pass, colours, from, (key *)result + at, count);
            else if (pass->keys.sign)
                raise_as(SIGNED_TYPE, pass, colours, from, (key *)result + at, count);
            else
                raise_as(UNSIGNED_TYPE, pass, colours, from, (key *)result + at, count);
        }
    }
}

#define NAME_OF(name) GW_SIMD_NAME(name)
const gw_rank_kernels NAME_OF(GW_JOIN(gw_rank_keys, GW_KEY_BITS, )) = {
    load, store, fold, network, count, raise_tile, accumulate};
