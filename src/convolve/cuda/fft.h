/* The FFT method, by overlap-save. The inputs of two neighbouring real tiles ride as the real and
 * imaginary parts of one complex block. Blocks are transformed by decimation in frequency and back
 * by decimation in time, so nothing is reordered, and the same code makes the kernel's spectrum.
 * Along an axis where the kernel has one tap nothing is transformed or paired, so independent
 * signals never share rounding errors. There are three routes:
 *
 *     tiles    2D blocks that fit in shared memory, in one launch
 *     passes   blocks in a workspace, transformed in one launch for each axis and direction
 *     cuFFT    for kernels so long that one line does not fit in shared memory
 *
 * High contrast (see rules.h) is met on the device, so that the host never waits. Tiles take their
 * outliers out one pair at a time. Passes are redone in float64. cuFFT cannot be made to depend on
 * the data, and always works in float64. */
#ifndef GW_CONVOLVE_CUDA_FFT_H
#define GW_CONVOLVE_CUDA_FFT_H

#include "convolve/cuda/operands.h"
#include "fft/cuda/cufft.h"

enum {
    GW_SMALL_TILE = 64,
    GW_LARGE_TILE = 128,
    GW_TILE_BAND = 4,   /* the rows between a thread's points in a tile */
    GW_LAST_RADIX = 16, /* every line ends with it, so lengths are its multiples */
    GW_MAX_RADICES = 3, /* before that one */
    GW_MAX_PASSES = 5,
    GW_PASS_MAX_THREADS = 384,
    GW_GRADE_WORDS = 16,
    GW_FEW_BLOCKS = 8 /* up to this many take turns, and so share each read of the spectrum */
};

#define GW_PASS_NAME "FFT pass"
#define GW_LIBRARY_NAME "cuFFT"

static inline const char *gw_tiles_name(int64_t side) {
    return side == GW_SMALL_TILE ? "FFT tiles 64" : "FFT tiles 128";
}

typedef enum gw_fft_route {
    GW_FFT_TILES,
    GW_FFT_PASSES,
    GW_FFT_LIBRARY
} gw_fft_route;

typedef struct gw_blocks {
    int64_t size[3];
    int64_t valid[3]; /* the outputs of one tile */
    int64_t apart[3]; /* from a block's first tile to its second */
    double scale;     /* one over the points of a transform */
    gw_tiling tiling;
    gw_divisor
        colours; /* interleaved layers, which are numbered fastest to share the cache; or 0 */
} gw_blocks;

/* One launch of the passes route. A thread block holds `lines` lines along x, or 2^column_shift
 * neighbouring lines along y or z. */
typedef struct gw_pass {
    int axis, length;
    int lines, column_shift, points;
    int threads;
    size_t shared_bytes;
    gw_tiling tiling; /* of a block into those parts */

    /* What it does, in this order. It reads and writes the workspace unless it gathers from the
     * input or scatters to the output. */
    bool gathers, forward, multiplies, inverse, scatters;

    int radices;
    struct gw_radix {
        int radix;
        gw_divisor span; /* the points between those of a butterfly */
        int64_t roots;   /* where its table starts: radix - 1 rows, one root for each offset */
    } stage[GW_MAX_RADICES];
} gw_pass;

/* What one launch works on. */
typedef struct gw_batch {
    int64_t first, count; /* blocks */
    gw_round round;
    void *workspace;
    const void *roots;
    void *spectrum;
    const void *box_spectrum; /* tiles only: of a kernel of ones */
    bool keeps;               /* the product's place is taken by storing the spectrum */
} gw_batch;

/* Of magnitudes, as keys (contrast.cuh). Negating makes a maximum find the least above zero. */
typedef struct gw_range {
    unsigned most, negated_least;
} gw_range;

/* What the passes of a run have seen; on the device, and all zero between runs. */
typedef struct gw_findings {
    gw_range range, weights;
    unsigned grades[GW_GRADE_WORDS]; /* a bit for each that some bin's peak has */
    unsigned finished;               /* thread blocks of the redo */
} gw_findings;

/* What it takes to find outliers and to sum them directly. */
typedef struct gw_contrast {
    int64_t kernel_size[3];
    gw_tiling bins;     /* of the padded input */
    bool long_segments; /* the kernel's core is large enough for a screen's longer kind */
    double norm;        /* the sum of the taps' magnitudes */
    double ceiling;     /* larger inputs might overflow in a transform */
    int headroom_exponent;
    double shrink; /* 2^-headroom_exponent */
    /* Shrunk. For tiles they are float32, between GW_TILE_BAND - 1 rows of zeros; else float64. */
    const void *taps;

    /* Not for tiles. */
    const double *total; /* of the shrunk taps */
    gw_tiling outputs;
    gw_findings *findings;
    uint16_t *peaks; /* of the bins */
    bool seeks_gap;  /* otherwise only what passes the ceiling is an outlier */
    bool surveyed;   /* the peaks are found before the passes */
} gw_contrast;

/* A float32 transform of any size holds the sums of magnitudes up to 2^64. */
GW_INLINE bool gw_passes_need_float64(double level, double sky, double share, double norm) {
    return sky < gw_fft_faintest(level, share) || level * fmax(norm, 1.0) > 0x1p64;
}

/* One way through a correlation. */
typedef struct gw_fft_scheme {
    gw_fft_route route;
    gw_dtype real;
    gw_blocks blocks;
    int passes;
    gw_pass pass[GW_MAX_PASSES];
    int64_t batch; /* the blocks that the workspace holds */
    gw_buffer roots, spectrum;
} gw_fft_scheme;

typedef struct gw_fft_plan {
    gw_fft_scheme usual, redo; /* only the passes route has passes to redo */
    gw_contrast contrast;
    gw_buffer workspace, box_spectrum, taps, total, findings, peaks;
    gw_buffer sent; /* taps from the host, as a bank from which the tables of passes are packed */
    gw_buffer unshrunk; /* the taps on their way to a spectrum */
    gw_cufft *library;
} gw_fft_plan;

GW_BEGIN_C

/* Chooses the route, the blocks and the passes, and returns their time. */
double gw_fft_design(const gw_job *job, const gw_correlation *problem, gw_fft_scheme *scheme);

/* The same for the passes in float64 that redo a run. */
double gw_fft_design_redo(const gw_job *job, const gw_correlation *problem, gw_fft_scheme *scheme);

/* The same for passes over one block that holds a whole layer, the halves of its rows paired. */
double gw_fft_design_whole(const gw_job *job, const gw_correlation *problem, gw_dtype real,
                           gw_fft_scheme *scheme);

/* Whether passes can transform a line that holds this many taps. */
bool gw_fft_line_fits(const gw_job *job, gw_dtype real, int64_t taps);

gw_status gw_fft_create(const gw_job *job, const gw_correlation *problem, gw_fft_plan *plan);
/* Makes the roots and the spectrum of a scheme of passes, in a workspace for all of its blocks. */
gw_status gw_fft_create_whole(const gw_job *job, const gw_correlation *problem, gw_fft_plan *plan,
                              gw_fft_scheme *scheme);
gw_status gw_fft_run(const gw_job *job, const gw_fft_plan *plan, const gw_correlation *problem,
                     const gw_operands *operands);
size_t gw_fft_bytes(const gw_fft_plan *plan);
void gw_fft_release(gw_fft_plan *plan);

size_t gw_tile_shared_bytes(int64_t side);
gw_status gw_tiles_launch(const gw_job *job, const gw_blocks *blocks, const gw_operands *operands,
                          const gw_batch *batch, const gw_contrast *contrast);
gw_status gw_pass_launch(const gw_job *job, gw_dtype real, const gw_pass *pass,
                         const gw_blocks *blocks, const gw_operands *operands,
                         const gw_batch *batch, const gw_contrast *contrast);
gw_status gw_survey_launch(const gw_job *job, const gw_operands *operands,
                           const gw_contrast *contrast);

/* Ends a run of passes. The batch is all of the redo's blocks, in its first round. */
gw_status gw_redo_launch(const gw_job *job, const gw_fft_plan *plan, const gw_blocks *blocks,
                         const gw_operands *operands, const gw_batch *batch);

/* Multiplies the batch by the conjugate of a spectrum from cuFFT, scaled. */
gw_status gw_multiply_launch(const gw_job *job, const gw_blocks *blocks, const gw_batch *batch);

/* If the flag is up, writes NaN wherever the kernel's box covers a non-finite input. */
int64_t gw_spread_bytes(const gw_correlation *problem);
gw_status gw_spread(const gw_job *job, const gw_correlation *problem, const gw_operands *operands,
                    void *workspace);

GW_END_C

#endif
