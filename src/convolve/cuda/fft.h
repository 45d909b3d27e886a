/* The FFT method, by overlap-save. The inputs of two neighbouring real tiles ride as the real and
 * imaginary parts of one complex block. Blocks are transformed by decimation in frequency and back
 * by decimation in time, so nothing is reordered, and the same code makes the kernel's spectrum.
 * Along an axis where the kernel has one tap nothing is transformed or paired, so independent
 * signals never share rounding errors. There are three routes:
 *
 *     tiles    2D blocks that fit in shared memory, in one launch
 *     passes   blocks in a workspace, transformed in one launch for each axis and direction
 *     cuFFT    for kernels so long that one line does not fit in shared memory */
#ifndef GW_CONVOLVE_CUDA_FFT_H
#define GW_CONVOLVE_CUDA_FFT_H

#include "convolve/cuda/operands.h"
#include "fft/cuda/cufft.h"

enum {
    GW_SMALL_TILE = 64,
    GW_LARGE_TILE = 128,
    GW_LAST_RADIX = 16, /* every line ends with it, so lengths are its multiples */
    GW_MAX_RADICES = 3, /* before that one */
    GW_PASS_MAX_THREADS = 384,
    GW_FEW_BLOCKS = 8 /* up to this many take turns, and so share each read of the spectrum */
};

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

typedef struct gw_fft_plan {
    gw_fft_route route;
    gw_blocks blocks;
    int passes;
    gw_pass pass[5];
    int64_t batch; /* the blocks that the workspace holds */
    gw_buffer workspace, roots, spectrum, box_spectrum;
    gw_cufft *library;
} gw_fft_plan;

GW_BEGIN_C

/* Chooses the route, the blocks and the passes, and returns their time. */
double gw_fft_design(const gw_job *job, const gw_correlation *problem, gw_fft_plan *plan);

/* Whether passes can transform a line that holds this many taps. */
bool gw_fft_line_fits(const gw_job *job, gw_dtype real, int64_t taps);

gw_status gw_fft_create(const gw_job *job, const gw_correlation *problem, gw_fft_plan *plan);
gw_status gw_fft_run(const gw_job *job, const gw_fft_plan *plan, const gw_correlation *problem,
                     const gw_operands *operands);
size_t gw_fft_bytes(const gw_fft_plan *plan);
void gw_fft_release(gw_fft_plan *plan);

size_t gw_tile_shared_bytes(int64_t side);
gw_status gw_tiles_launch(const gw_job *job, const gw_blocks *blocks, const gw_operands *operands,
                          const gw_batch *batch);
gw_status gw_pass_launch(const gw_job *job, gw_dtype real, const gw_pass *pass,
                         const gw_blocks *blocks, const gw_operands *operands,
                         const gw_batch *batch);

/* Multiplies the batch by the conjugate of a spectrum from cuFFT, scaled. */
gw_status gw_multiply_launch(const gw_job *job, gw_dtype real, const gw_blocks *blocks,
                             const gw_batch *batch);

/* If the flag is up, writes NaN wherever the kernel's box covers a non-finite input. */
int64_t gw_spread_bytes(const gw_correlation *problem);
gw_status gw_spread(const gw_job *job, const gw_correlation *problem, const gw_operands *operands,
                    void *workspace);

GW_END_C

#endif
