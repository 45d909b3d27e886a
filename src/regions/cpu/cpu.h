/* What the files of the CPU's back end share. */
#ifndef GW_REGIONS_CPU_H
#define GW_REGIONS_CPU_H

#include "cpu/isa.h"
#include "cpu/parallel.h"
#include "cpu/tile.h"
#include "regions/backend.h"

enum {
    GW_WORD_CELLS = 64,
    GW_TASK_WORDS = 2048 /* about 20 us */
};

/* A mask as bits. Each row starts a word, and the bits past its end are 0. */
typedef struct gw_bits {
    gw_mask mask;
    bool of_zeros; /* the set bits are the background's */
    int64_t per_row, count, tasks;
    uint64_t *words;
} gw_bits;

static inline gw_bits gw_bits_carve(const gw_mask *mask, bool of_zeros, gw_carving *carving) {
    const int64_t per_row = gw_divide_up(mask->size[GW_X], GW_WORD_CELLS);
    const int64_t count = per_row * mask->rows;
    return (gw_bits){*mask,
                     of_zeros,
                     per_row,
                     count,
                     gw_divide_up(count, GW_TASK_WORDS),
                     gw_carve(carving, count, sizeof(uint64_t))};
}

/* Runs are numbered in C order from 1. Run 0 is the outside, and its label is 0. */
typedef struct gw_forest {
    const gw_labelling *work;
    gw_bits bits;
    int64_t *runs_before; /* each word */
    int64_t *totals;      /* of each task: first its own count, then that of the tasks before it */
    int64_t
        *parents; /* of each run: an earlier run or itself; in the end, the label's complement */
    int64_t runs;
    int64_t slab_rows; /* that one task joins without atomic operations */
} gw_forest;

/* Tasks. The first takes a gw_bits, and the others a gw_forest. */
typedef struct gw_run_kernels {
    gw_task *pack, *count, *number, *join_slab, *join_seam, *join_seeds, *flatten, *name, *paint;
} gw_run_kernels;

GW_SIMD_DECLARE(gw_run_kernels, gw_runs);

/* Moving a mask to or from a string of bits. */
typedef struct gw_packing {
    gw_bits bits; /* its words are the string's */
    const gw_bit_rows *rows;
} gw_packing;

typedef struct gw_bit_kernels {
    gw_task *pack, *unpack; /* take a gw_packing */
    /* A part of a fold. Returns where a last one changed bits. */
    gw_bit_range (*fold)(const gw_bit_fold *fold, uint64_t *words, gw_bit_range part);
} gw_bit_kernels;

GW_SIMD_DECLARE(gw_bit_kernels, gw_bit_strings);

enum {
    GW_SEARCH_LINES = 64, /* searched at once */
    GW_MOST_STRIP_LINES = 1024
};

typedef struct gw_search {
    gw_pass pass;
    double steps[GW_REACH + 2]; /* the cost of each distance */
} gw_search;

typedef struct gw_cost_kernels {
    /* The pass along x on one row, whose zeros are the set bits. */
    void (*row)(const gw_pass *pass, const uint64_t *zeros, int64_t row);
    /* The near search on neighbouring lines from cell `first`. Marks those that it leaves in doubt.
     */
    void (*search)(const gw_search *search, int64_t first, int lines, uint8_t *doubtful);
} gw_cost_kernels;

/* The float32 build is for uint32 costs. */
GW_REAL_DECLARE(gw_cost_kernels, gw_costs);

enum {
    GW_SWEEP_CELLS = 1 << 16 /* of a task */
};

typedef struct gw_sweeping {
    gw_tally tally;
    gw_sweep sweep;
    bool shared; /* the threads have one copy of the records */
    const gw_tile_kernels *tiles;
} gw_sweeping;

typedef struct gw_sweep_kernels {
    gw_task *sweep; /* takes a gw_sweeping */
} gw_sweep_kernels;

GW_SIMD_DECLARE(gw_sweep_kernels, gw_sweeps);

/* gw_parallel_for() as a share of the job's stage, from `from` to `to`. */
gw_status gw_cpu_share(gw_job *job, double from, double to, int64_t count, gw_task *task,
                       void *data);

int64_t gw_cpu_label_bytes(const gw_job *job, const gw_labelling *work);
gw_status gw_cpu_label(gw_job *job, const gw_labelling *work, void *workspace, gw_buffer *runs,
                       int64_t *count);
int64_t gw_cpu_distance_bytes(const gw_job *job, const gw_transform *work);
gw_status gw_cpu_distance(gw_job *job, const gw_transform *work, void *workspace);
void gw_cpu_choose_copies(const gw_job *job, gw_tally *tally);
gw_status gw_cpu_sweep(gw_job *job, const gw_tally *tally, gw_sweep sweep);
gw_status gw_cpu_pack(gw_job *job, const gw_bit_rows *rows, void *bits);
gw_status gw_cpu_unpack(gw_job *job, const gw_bit_rows *rows, const void *bits);
gw_status gw_cpu_fold(gw_job *job, const gw_bit_fold *fold, void *bits, gw_bit_range *changed);

#endif
