/* The parts of the CPU back end. It works a segment of a row at a time: vector code turns the
 * segment into keys, which stay in the L1 cache for the scalar code that counts them. */
#ifndef GW_HISTOGRAM_CPU_CPU_H
#define GW_HISTOGRAM_CPU_CPU_H

#include "cpu/parallel.h"
#include "cpu/tile.h"
#include "histogram/backend.h"

enum {
    GW_SEGMENT = 1536,       /* cells; a multiple of every vector length and number of colours */
    GW_TASK_CELLS = 1 << 18, /* about 60 us of counting */
    GW_WORDS = 1 << 16,
    GW_RADIX = 256 /* of the sort: few enough streams for the store buffers */
};

/* The float32 build serves elements of up to 4 bytes, with 32-bit order keys, and the float64
 * build those of 8; but limits take the build of their `real`. */
typedef struct gw_segment_kernels {
    /* Each cell's key; binning->keys where it is left out. `keys` has room for a whole segment. */
    void (*find_keys)(const gw_scan *scan, const gw_segment *segment, const gw_binning *binning,
                      uint32_t *keys);
    void (*widen_extremes)(const gw_scan *scan, const gw_segment *segment, uint64_t extremes[2]);
    /* Writes the keys to sort, and returns how many of them count. */
    int (*gather)(const gw_scan *scan, const gw_segment *segment, void *keys);
    /* The two halves of a sorting pass on the byte at `shift`. */
    void (*count_digits)(const void *keys, int64_t count, int shift, int64_t places[GW_RADIX]);
    void (*scatter)(const void *keys, int64_t count, int shift, int64_t places[GW_RADIX], void *to);
    /* Replaces the segment's values, loaded into `shares`, by their shares of the curve's white. */
    void (*find_shares)(const gw_scan *scan, const gw_segment *segment, const gw_curves *curves,
                        double *shares);
} gw_segment_kernels;

GW_REAL_DECLARE(gw_segment_kernels, gw_segments);

static inline const gw_segment_kernels *gw_kernels_for_order(const gw_job *job,
                                                             const gw_scan *scan) {
    const bool wide = gw_sort_key_bytes(scan->of[GW_VALUES].dtype) == 8;
    return GW_REAL_TABLE(job->isa, wide ? GW_FLOAT64 : GW_FLOAT32, gw_segments);
}

static inline const gw_segment_kernels *gw_kernels_for_keys(const gw_job *job, const gw_scan *scan,
                                                            const gw_binning *binning) {
    return binning->kind == GW_BY_LIMITS
               ? GW_REAL_TABLE(job->isa, binning->limits.real, gw_segments)
               : gw_kernels_for_order(job, scan);
}

/* Segments in a task of about `cells`. */
static inline int64_t gw_task_segments(const gw_scan *scan, int64_t cells) {
    const int64_t segment = scan->length / scan->row_segments;
    return gw_divide_up(cells, segment < 32 ? 32 : segment < GW_SEGMENT ? segment : GW_SEGMENT);
}

/* The bytes that the workers' counters may take together. Each thread is allowed 2 MiB beyond any
 * budget. */
static inline int64_t gw_counter_room(const gw_job *job) {
    const size_t budget = gw_context_memory_bytes(job->context);
    return budget ? gw_max((int64_t)(budget / 4), (int64_t)job->threads << 20) : INT64_MAX;
}

/* One-byte counters for every 16-bit word, in front of 32-bit totals. */
typedef struct gw_word_counters {
    int channels;     /* 1, or 3 in this machine's byte order */
    uint8_t *small;   /* (channels, GW_WORDS) */
    uint32_t *totals; /* (channels, pitch) */
    int64_t pitch;
    bool swapped;
    const gw_by_bits *bits; /* the totals are of its keys; if NULL, of the words' two bytes */
} gw_word_counters;

/* Counts most of the words, or none if they mostly repeat, and returns how many. */
int gw_count_words(const gw_word_counters *counters, const char *words, int count);

/* Moves the small counters into the totals. */
void gw_drain_words(const gw_word_counters *counters);

gw_status gw_cpu_count(gw_job *job, const gw_scan *scan, const gw_binning *binning,
                       const gw_tallies *tallies, gw_buffer *scratch);
gw_status gw_cpu_weigh(gw_job *job, const gw_scan *scan, const gw_binning *binning,
                       const gw_tallies *tallies, gw_buffer *scratch);

gw_status gw_cpu_sort_bytes(gw_dtype dtype, int64_t layers, int64_t cells, int64_t *bytes);

/* Sorts the keys that have been gathered at the start of the room. */
gw_status gw_cpu_sort_keys(gw_job *job, const gw_scan *scan, const gw_buffer *room,
                           gw_curves *curves);

gw_status gw_cpu_fit(gw_job *job, const gw_curves *curves);
gw_status gw_cpu_map(gw_job *job, const gw_scan *scan, const gw_curves *curves);

#endif
