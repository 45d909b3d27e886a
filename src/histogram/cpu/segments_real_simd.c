/* Vector work on one segment of a row. Most loops are plain and left to the compiler. */
#include "cpu/simd.h"
#include "histogram/cpu/cpu.h"

#if GW_REAL_BYTES == 8
typedef uint64_t order_key;
#else
typedef uint32_t order_key;
#endif

typedef int32_t vslot __attribute__((vector_size(GW_LANES * sizeof(int32_t))));

static const order_key LAST_KEY = (order_key)-1;

/* ---- Loading ---- */

/* Separate loops for contiguous rows, which are vectorised. */
#define LOAD_BITS(type, swap)                                                                      \
    do {                                                                                           \
        typedef __typeof__(type) __attribute__((aligned(1), may_alias)) cell;                      \
        const int64_t step = values->step, count = segment->count;                                 \
        if (step != sizeof(type))                                                                  \
            for (int64_t x = 0; x < count; x++) {                                                  \
                const type bits = *(const cell *)(at + x * step);                                  \
                buffer[x] = swapped ? swap(bits) : bits;                                           \
            }                                                                                      \
        else if (swapped)                                                                          \
            for (int64_t x = 0; x < count; x++)                                                    \
                buffer[x] = swap(((const cell *)at)[x]);                                           \
        else                                                                                       \
            for (int64_t x = 0; x < count; x++)                                                    \
                buffer[x] = ((const cell *)at)[x];                                                 \
    } while (0)

/* The segment's bit patterns: where they lie if that will do, else in `buffer`. */
static const order_key *load_bits(const gw_scan *scan, const gw_segment *segment,
                                  order_key *restrict buffer) {
    const gw_operand *values = &scan->of[GW_VALUES];
    const char *at = segment->at[GW_VALUES];
    const int size = gw_element_size(values->dtype);
    const bool swapped = values->swapped;
    if (size == sizeof *buffer && values->step == size && !swapped &&
        (uintptr_t)at % sizeof *buffer == 0)
        return (const order_key *)at;
    if (GW_REAL_BYTES == 8)
        LOAD_BITS(uint64_t, gw_swap64);
    else if (size == 4)
        LOAD_BITS(uint32_t, gw_swap32);
    else if (size == 2)
        LOAD_BITS(uint16_t, gw_swap16);
    else
        LOAD_BITS(uint8_t, (uint8_t));
    return buffer;
}

/* Bytes that are non-zero where a cell counts; NULL without a mask. */
static const uint8_t *load_mask(const gw_scan *scan, const gw_segment *segment, uint8_t *buffer) {
    const gw_operand mask = scan->of[GW_MASK];
    const char *at = segment->at[GW_MASK];
    const int count = segment->count;
    const bool bytes = at && gw_element_size(mask.dtype) == 1;
    if (!at || (bytes && mask.step == 1))
        return (const uint8_t *)at;
    for (int x = 0; x < count; x++, at += mask.step)
        buffer[x] = bytes ? *at != 0 : gw_load_double(at, mask.dtype, mask.swapped) != 0;
    return buffer;
}

/* The values as `real`, readable up to a whole vector. */
static const real *load_reals(const gw_scan *scan, const gw_segment *segment,
                              const gw_by_limits *by, real *buffer) {
    const gw_operand *values = &scan->of[GW_VALUES];
    const char *at = segment->at[GW_VALUES];
    const int count = segment->count;
    if (values->dtype == GW_REAL_DTYPE && values->step == sizeof(real) && !values->swapped &&
        count % GW_LANES == 0 && (uintptr_t)at % sizeof(real) == 0)
        return (const real *)at;
    const gw_stack rows = gw_operand_rows(values);
    vstore(buffer + (count - 1) / GW_LANES * GW_LANES, vsplat(0));
    GW_REAL_NAME(gw_tiles).load_row(&rows, at, count, buffer);
    if (GW_REAL_BYTES == 8 && by->may_round)
        for (int x = 0; x < count; x++, at += values->step)
            if (fabs((double)buffer[x]) >= 0x1p53)
                buffer[x] = (real)gw_binned_value(
                    gw_element_read(at, values->dtype, values->swapped), values->dtype, by->high);
    return buffer;
}

/* ---- Keys ---- */

static void guess_slots(const gw_binning *binning, const real *values, int count, uint32_t *slots) {
    const gw_by_limits *by = &binning->limits;
    const real *limits = by->limits;
    const real origin = (real)by->origin, scale = (real)by->scale, offset = (real)by->offset;
    const real margin = (real)by->margin;
    const vreal least = vsplat((real)0.5), most = vsplat((real)(binning->bins + 1.5));
    const int32_t nan_slot = binning->bins + 2;
    for (int x = 0; x < count; x += GW_LANES) {
        const vreal value = vload(values + x);
        vreal guess = (value - origin) * scale + offset;
        guess = vselect(guess > least, guess, least);
        guess = vselect(guess < most, guess, most);
        vslot slot = __builtin_convertvector(guess, vslot);
        const vint is_nan = value != value; // NOLINT(misc-redundant-expression)
        if (vany((guess - __builtin_convertvector(slot, vreal) >= 1 - margin) | is_nan)) {
            vreal limit;
            for (int lane = 0; lane < GW_LANES; lane++)
                limit[lane] = limits[slot[lane]];
            slot -= __builtin_convertvector(value >= limit, vslot);
            slot |= __builtin_convertvector(is_nan, vslot) & nan_slot;
        }
        memcpy(slots + x, &slot, sizeof slot);
    }
}

/* Integers often lie on their edges, where guess_slots() would have to look at the limits. */
static void divide_slots(const gw_binning *binning, const real *values, int count,
                         uint32_t *slots) {
    const gw_by_limits *by = &binning->limits;
    const real origin = (real)(by->origin - 0.5), scale = (real)by->scale, high = (real)by->high;
    const vreal least = vsplat(0), most = vsplat((real)(binning->bins + 1));
    for (int x = 0; x < count; x += GW_LANES) {
        const vreal value = vload(values + x);
        vreal position = (vselect(value == high, value - 1, value) - origin) * scale + 1;
        position = vselect(position > least, position, least);
        position = vselect(position < most, position, most);
        const vslot slot = __builtin_convertvector(position, vslot);
        memcpy(slots + x, &slot, sizeof slot);
    }
}

/* Counts the entries of a sorted table at or under each value. All the searches take each step
 * together, so that their loads overlap and nothing branches. */
#define SEARCH(table, entries, values, count, found)                                               \
    do {                                                                                           \
        memset((found), 0, (count) * sizeof *(found));                                             \
        for (int64_t left = (entries); left > 0; left /= 2) {                                      \
            const int64_t step = left - left / 2;                                                  \
            for (int x = 0; x < (count); x++)                                                      \
                (found)[x] += step & -(int64_t)((table)[(found)[x] + step - 1] <= (values)[x]);    \
        }                                                                                          \
    } while (0)

static void search_slots(const gw_binning *binning, const real *restrict values, int count,
                         uint32_t *restrict slots) {
    const real *limits = binning->limits.limits;
    const uint32_t nan_slot = binning->bins + 2;
    SEARCH(limits, binning->bins + 1, values, count, slots);
    for (int x = 0; x < count; x++)
        slots[x] = isnan(values[x]) ? nan_slot : slots[x];
}

/* Inlined with a constant `step`: 0 if all cells share their two prefixes, else 1. */
GW_INLINE void match_prefixes(const gw_binning *binning, gw_dtype dtype,
                              const order_key *restrict bits, int count, const order_key *first,
                              const order_key *second, int step, uint32_t *restrict keys) {
    const gw_order order = gw_order_of(dtype, false);
    const gw_by_digit by = binning->digit;
    const order_key sign = order.sign, least = order.least, most = order.most;
    const uint32_t digits = 1U << by.bits, left_out = binning->keys;
    for (int x = 0; x < count; x++) {
        const order_key key = GW_ORDER_KEY(bits[x], sign, order.is_float);
        const order_key prefix = key >> by.shift >> by.bits;
        const uint32_t slot = 1 + ((key >> by.shift) & (digits - 1));
        // NOLINTNEXTLINE(clang-analyzer-core.UndefinedBinaryOperatorResult): memcpy fills them
        const uint32_t other = prefix == second[x * step] ? slot + digits : left_out;
        const uint32_t matched = prefix == first[x * step] ? slot : other;
        keys[x] = key - least <= most - least ? matched : left_out;
    }
}

static void find_digits(const gw_scan *scan, const gw_segment *segment, const gw_binning *binning,
                        const order_key *bits, uint32_t *keys) {
    const gw_dtype dtype = scan->of[GW_VALUES].dtype;
    const gw_by_digit *by = &binning->digit;
    const int count = segment->count, channels = scan->channels;
    _Alignas(GW_LINE_BYTES) order_key prefixes[2][GW_SEGMENT];
    for (int i = 0; i < 2; i++)
        for (int x = 0; x < channels; x++)
            prefixes[i][x] =
                by->is_first ? 0 : by->prefixes[2 * (segment->layer * channels + x) + i];
    if (channels == 1) {
        match_prefixes(binning, dtype, bits, count, prefixes[0], prefixes[1], 0, keys);
        return;
    }
    for (int i = 0; i < 2; i++)
        for (int done = channels; done < count; done *= 2)
            memcpy(prefixes[i] + done, prefixes[i], gw_min(done, count - done) * sizeof(order_key));
    match_prefixes(binning, dtype, bits, count, prefixes[0], prefixes[1], 1, keys);
}

static void find_keys(const gw_scan *scan, const gw_segment *segment, const gw_binning *binning,
                      uint32_t *restrict keys) {
    const int count = segment->count;
    if (binning->kind == GW_BY_LIMITS) {
        _Alignas(GW_LINE_BYTES) real buffer[GW_SEGMENT];
        const real *values = load_reals(scan, segment, &binning->limits, buffer);
        if (binning->limits.is_whole)
            divide_slots(binning, values, count, keys);
        else
            (binning->limits.can_guess ? guess_slots : search_slots)(binning, values, count, keys);
    } else {
        _Alignas(GW_LINE_BYTES) order_key buffer[GW_SEGMENT];
        const order_key *bits = load_bits(scan, segment, buffer);
        const gw_by_bits by = binning->bits;
        if (binning->kind == GW_BY_DIGIT)
            find_digits(scan, segment, binning, bits, keys);
        else if (GW_REAL_BYTES == 4)
            for (int x = 0; x < count; x++)
                keys[x] = gw_bits_key(&by, bits[x]);
    }
    uint8_t buffer[GW_SEGMENT];
    const uint8_t *mask = load_mask(scan, segment, buffer);
    const uint32_t left_out = binning->keys;
    for (int x = 0; mask && x < count; x++)
        keys[x] = mask[x] ? keys[x] : left_out;
}

/* ---- Order ---- */

/* The order key of each cell, and whether it counts: within the order's limits and not masked. */
#define FOR_EACH_KEY(with_infinities, ...)                                                         \
    do {                                                                                           \
        _Alignas(GW_LINE_BYTES) order_key bits_buffer[GW_SEGMENT];                                 \
        uint8_t mask_buffer[GW_SEGMENT];                                                           \
        const order_key *bits = load_bits(scan, segment, bits_buffer);                             \
        const uint8_t *mask = load_mask(scan, segment, mask_buffer);                               \
        const gw_order order = gw_order_of(scan->of[GW_VALUES].dtype, with_infinities);            \
        const order_key sign = order.sign, least = order.least, most = order.most;                 \
        if (!mask)                                                                                 \
            mask = memset(mask_buffer, 1, segment->count);                                         \
        for (int x = 0, count = segment->count; x < count; x++) {                                  \
            const order_key key = GW_ORDER_KEY(bits[x], sign, order.is_float);                     \
            const order_key counts = -(order_key)((key - least <= most - least) & (mask[x] != 0)); \
            __VA_ARGS__                                                                            \
        }                                                                                          \
    } while (0)

static void widen_extremes(const gw_scan *scan, const gw_segment *segment, uint64_t extremes[2]) {
    order_key low = LAST_KEY, high = 0;
    FOR_EACH_KEY(false, {
        low = (key | ~counts) < low ? key | ~counts : low;
        high = (key & counts) > high ? key & counts : high;
    });
    if (low <= high) {
        extremes[0] = low < extremes[0] ? low : extremes[0];
        extremes[1] = high > extremes[1] ? high : extremes[1];
    }
}

static int gather(const gw_scan *scan, const gw_segment *segment, void *to) {
    order_key *restrict keys = to;
    order_key valid = 0;
    FOR_EACH_KEY(true, {
        keys[x] = key | ~counts;
        valid -= counts;
    });
    return (int)valid;
}

static void count_digits(const void *from, int64_t count, int shift, int64_t places[GW_RADIX]) {
    const order_key *keys = from;
    uint32_t counts[2][GW_RADIX] = {{0}};
    for (int64_t i = 0; i < count; i++)
        counts[i % 2][(keys[i] >> shift) % GW_RADIX]++;
    for (int digit = 0; digit < GW_RADIX; digit++)
        places[digit] = counts[0][digit] + counts[1][digit];
}

static void scatter(const void *from, int64_t count, int shift, int64_t places[GW_RADIX],
                    void *to) {
    const order_key *keys = from;
    for (int64_t i = 0; i < count; i++)
        ((order_key *)to)[places[(keys[i] >> shift) % GW_RADIX]++] = keys[i];
}

/* ---- Curves ---- */

static void find_ranks(const gw_scan *scan, const gw_segment *segment, const gw_curves *curves,
                       double *restrict shares) {
    const order_key *sorted = (const order_key *)curves->sorted + segment->layer * curves->entries;
    const int64_t valid = curves->valid[segment->layer];
    const int count = segment->count;
    _Alignas(GW_LINE_BYTES) order_key keys[GW_SEGMENT];
    _Alignas(GW_LINE_BYTES) int64_t ranks[GW_SEGMENT];
    (void)gather(scan, segment, keys);
    SEARCH(sorted, valid, keys, count, ranks);
    for (int x = 0; x < count; x++)
        shares[x] = isnan(shares[x]) ? NAN : (double)ranks[x] / (double)valid * curves->white;
}

static void find_shares(const gw_scan *scan, const gw_segment *segment, const gw_curves *curves,
                        double *restrict shares) {
    const double white = curves->white;
    const int count = segment->count;
    if (curves->kind != GW_CONTRAST_EQUALIZE) {
        const gw_ramp ramp = gw_ramp_of(curves, segment->layer);
        for (int x = 0; x < count; x++)
            shares[x] = gw_ramp_share(ramp, shares[x]) * white;
    } else if (curves->sorted) {
        find_ranks(scan, segment, curves, shares);
    } else {
        const gw_element *table = curves->counts + segment->layer * curves->entries;
        for (int x = 0, lowest = (int)curves->lowest; x < count; x++)
            shares[x] = table[(int)shares[x] - lowest].f64 * white;
    }
}

const gw_segment_kernels GW_REAL_NAME(gw_segments) = {find_keys,    widen_extremes, gather,
                                                      count_digits, scatter,        find_shares};
