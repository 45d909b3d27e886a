/* Choosing the FFT method's route, block sizes and passes. */
#include "convolve/cuda/fft.h"
#include "convolve/cuda/speed.h"

enum {
    LONGEST_LINE = 16384,
    PART_POINTS = 2048, /* a thread block takes about this many, for a butterfly for each thread */
    PLAIN_WIDTH = 256,  /* of a block along x when x is not transformed */
    MOST_LINES = 16,    /* along x in one thread block: the least that every height divides by */
    COLUMN_BYTES = 128, /* of each row that a pass along y or z reads, if they fit */
    SECTOR_BYTES = 32,  /* the least that memory delivers */
    CACHED_BYTES = 8 << 20 /* a spectrum up to this size stays in the cache */
};

/* Larger blocks would save a little time for a lot of memory: a plan holds two or more, and plain
 * calls keep only plans of up to 1 GiB. A redo is rare, and its spectrum is held all the same. */
static const double LARGE_BLOCK_BYTES = 600e6, LARGE_REDO_BYTES = 15e6;

/* A block beyond this size must save this share of the time. */
static const double WORTHWHILE_BYTES = 64e6, WORTHWHILE_GAIN = 0.1;

static const int RADICES[] = {16, 12, 10, 8, 6, 5, 4, 3, 2};

static int64_t point_bytes(gw_dtype real) {
    return 2 * (int64_t)gw_element_size(real);
}

/* Splits `rest` into `count` radices. */
static bool split(int rest, int count, struct gw_radix *stages) {
    if (count == 0)
        return rest == 1;
    for (int i = 0; i < GW_COUNT_OF(RADICES); i++) {
        stages->radix = RADICES[i];
        if (rest % RADICES[i] == 0 && split(rest / RADICES[i], count - 1, stages + 1))
            return true;
    }
    return false;
}

/* The next multiple of the last radix with no prime factor above 5. Long lines for cuFFT
 * are multiples of PART_POINTS, so that they can be gathered in equal parts. */
static int64_t length_from(gw_fft_route route, int64_t least) {
    const int64_t unit =
        route == GW_FFT_LIBRARY && least > PART_POINTS ? PART_POINTS : GW_LAST_RADIX;
    for (int64_t units = gw_divide_up(least, unit);; units++) {
        int64_t rest = units;
        for (int prime = 2; prime <= 5; prime++)
            while (rest % prime == 0)
                rest /= prime;
        if (rest == 1)
            return units * unit;
    }
}

static size_t part_bytes(int64_t points, int column_shift, gw_dtype real) {
    const bool padded = 1 << column_shift < GW_LAST_RADIX;
    return (points + (padded ? points / GW_LAST_RADIX : 0)) * point_bytes(real);
}

/* The least power of two that leaves half of a line's points as outputs. */
static int64_t usual_length(int64_t taps) {
    return (int64_t)2 << gw_shift_for(taps - 1);
}

/* A redo may have to make do with fewer. */
static int64_t tight_length(int64_t taps) {
    return usual_length(taps) / 8 * 5;
}

static bool length_fits(const gw_job *job, gw_dtype real, int64_t length) {
    return length <= LONGEST_LINE && part_bytes(length, 0, real) <= job->gpu.shared_bytes;
}

bool gw_fft_line_fits(const gw_job *job, gw_dtype real, int64_t taps) {
    return !gw_probe_bars(job->probe, GW_PASS_NAME) && length_fits(job, real, usual_length(taps)) &&
           length_fits(job, GW_FLOAT64, tight_length(taps));
}

static bool choose_radices(gw_pass *pass) {
    for (pass->radices = 0; pass->radices <= GW_MAX_RADICES; pass->radices++)
        if (split(pass->length / GW_LAST_RADIX, pass->radices, pass->stage))
            return true;
    return false;
}

static int lines_for(int64_t length) {
    return 1 << gw_shift_for(gw_clamp(PART_POINTS / length, 1, MOST_LINES));
}

/* Gathering and scattering have a long set-up, so where there are `rows` to spare, a thread block
 * takes up to a line for each of its warps. */
static int lines_among(const gw_job *job, gw_dtype real, int64_t length, int64_t rows) {
    int lines = lines_for(length);
    while (lines < 4 &&
           4 * (part_bytes(2 * length * lines, 0, real) + 1024) <= job->gpu.shared_bytes &&
           rows >= 16 * (int64_t)lines * job->gpu.multiprocessors)
        lines *= 2;
    return lines;
}

/* As many columns as make whole cache lines, but fewer if that lets thread blocks take turns. */
static int column_shift_for(const gw_job *job, gw_dtype real, int length, int64_t width) {
    const size_t shared = job->gpu.shared_bytes;
    int shift = gw_shift_for(COLUMN_BYTES / point_bytes(real));
    while (length << shift < PART_POINTS && width % (2 << shift) == 0)
        shift++;
    for (; shift > 0; shift--) {
        const int64_t row = point_bytes(real) << shift;
        const size_t room = row > 2 * SECTOR_BYTES   ? shared / 3 - 1024
                            : row > SECTOR_BYTES / 2 ? shared / 2 - 1024
                                                     : shared;
        if (part_bytes(length << shift, shift, real) <= room)
            break;
    }
    return shift;
}

/* `pass` says what to do; this adds how. Only the `extent` of a block is worked on. */
static bool shape_pass(const gw_job *job, gw_dtype real, const gw_blocks *blocks,
                       const int64_t extent[3], gw_pass *pass) {
    const bool transforms = pass->forward || pass->inverse;
    const int64_t *size = blocks->size;
    const int64_t rows = gw_tiling_count(&blocks->tiling) * size[GW_Z] * size[GW_Y];
    int64_t length = size[pass->axis];
    if (!transforms && length > PART_POINTS)
        length = PART_POINTS;
    if (length > LONGEST_LINE)
        return false;
    pass->length = (int)length;
    pass->lines = 1;
    if (pass->axis != GW_X)
        pass->column_shift = column_shift_for(job, real, pass->length, size[GW_X]);
    else if (length == size[GW_X])
        pass->lines = (int)gw_min(lines_among(job, real, length, rows), size[GW_Y]);
    while (pass->lines > 1 && part_bytes(length * pass->lines, 0, real) > job->gpu.shared_bytes)
        pass->lines /= 2;
    pass->points = pass->length * pass->lines << pass->column_shift;
    pass->shared_bytes = part_bytes(pass->points, pass->column_shift, real);
    if (pass->shared_bytes > job->gpu.shared_bytes || (transforms && !choose_radices(pass)))
        return false;

    const size_t room = job->gpu.shared_bytes;
    pass->threads = room >= (pass->axis == GW_X ? 4 : 5) * pass->shared_bytes ? 128
                    : room >= 3 * pass->shared_bytes || pass->axis == GW_X    ? 256
                                                                              : GW_PASS_MAX_THREADS;
    int64_t step[3] = {1, pass->lines, 1 << pass->column_shift}, covered[3];
    step[pass->axis] = length;
    for (int axis = 0; axis < 3; axis++)
        covered[axis] = axis < pass->axis ? extent[axis] : size[axis];
    pass->tiling = gw_tiling_make(covered, step);
    return true;
}

static bool add_pass(const gw_job *job, gw_dtype real, gw_pass pass, gw_fft_scheme *scheme) {
    const gw_blocks *blocks = &scheme->blocks;
    const bool returning = !pass.gathers && !pass.forward;
    scheme->pass[scheme->passes] = pass;
    return shape_pass(job, real, blocks, returning ? blocks->valid : blocks->size,
                      &scheme->pass[scheme->passes++]);
}

/* Out along x, y and z and back again. The passes along x are there even if they only copy. */
static bool add_passes(const gw_job *job, const gw_correlation *problem, gw_fft_scheme *scheme) {
    const int64_t *kernel = problem->kernel_size;
    const int turn = scheme->route == GW_FFT_LIBRARY ? -1
                     : kernel[GW_Z] > 1              ? GW_Z
                     : kernel[GW_Y] > 1              ? GW_Y
                                                     : GW_X;
    scheme->passes = 0;
    for (int i = 0; i < 6; i++) {
        const bool out = i < 3;
        const int axis = out ? GW_X - i : i - 3;
        const bool transforms = scheme->route == GW_FFT_PASSES && kernel[axis] > 1;
        const gw_pass pass = {.axis = axis,
                              .gathers = axis == GW_X && out,
                              .forward = transforms && out,
                              .multiplies = axis == turn,
                              .inverse = transforms && (!out || axis == turn),
                              .scatters = axis == GW_X && (!out || axis == turn)};
        if ((transforms || axis == GW_X) && (out || axis != turn) &&
            !add_pass(job, scheme->real, pass, scheme))
            return false;
    }
    return true;
}

/* A block that holds a whole axis of the input between two margins of fill wraps from one margin to
 * the other, so its last outputs are right too. That is the case of every adjoint. */
static int64_t valid_outputs(const gw_correlation *problem, int axis, int64_t size, bool may_wrap) {
    const int64_t plain = size - problem->kernel_size[axis] + 1, margin = -problem->origin[axis];
    const int64_t all = problem->output_size[axis];
    const bool wraps = may_wrap && problem->border.rule[axis] == GW_BOUNDARY_CONSTANT &&
                       margin + problem->input_size[axis] <= size && all <= plain + margin;
    return wraps ? gw_max(plain, all) : plain;
}

/* Fills in the blocks from their size along the transformed axes. */
static void lay_out_blocks(const gw_correlation *problem, int paired, gw_fft_scheme *scheme) {
    const int64_t *kernel = problem->kernel_size, *output = problem->output_size;
    gw_blocks *blocks = &scheme->blocks;
    int64_t *size = blocks->size, step[3];
    if (kernel[GW_X] == 1)
        size[GW_X] = gw_round_up(
            gw_divide_up(output[GW_X], gw_divide_up(output[GW_X], PLAIN_WIDTH)), 2 * GW_LAST_RADIX);
    if (kernel[GW_Y] == 1 && scheme->route == GW_FFT_PASSES)
        size[GW_Y] = gw_min(lines_for(size[GW_X]), (int64_t)1 << gw_shift_for(output[GW_Y]));
    blocks->scale = 1;
    for (int axis = 0; axis < 3; axis++) {
        blocks->valid[axis] = valid_outputs(problem, axis, size[axis],
                                            axis != paired && scheme->route != GW_FFT_TILES);
        blocks->apart[axis] = axis == paired ? blocks->valid[axis] : 0;
        step[axis] = blocks->valid[axis] + blocks->apart[axis];
        blocks->scale /= kernel[axis] > 1 ? (double)size[axis] : 1;
    }
    blocks->tiling = gw_tiling_make(output, step);
}

static double pass_seconds(const gw_job *job, gw_dtype real, const gw_blocks *blocks, double count,
                           const gw_pass *pass) {
    const double parts = (double)gw_tiling_count(&pass->tiling), bytes = (double)point_bytes(real);
    const double trips = (pass->forward + pass->inverse) * (pass->radices + 1);
    const double kept = (double)blocks->valid[pass->axis] / (double)blocks->size[pass->axis];
    const double spectrum = parts * pass->points * bytes;
    const double row = pass->axis == GW_X ? COLUMN_BYTES : bytes * (1 << pass->column_shift);
    gw_work work = {.blocks = count * parts, .threads = pass->threads};
    work.operations = fmax(pass->points, PART_POINTS) *
                      (GW_PASS_OPERATIONS +
                       trips * GW_BUTTERFLY_OPERATIONS * (1 + gw_arithmetic_weight(job, real)) / 2);
    if (2 * pass->shared_bytes > job->gpu.shared_bytes) /* nothing else runs while it loads */
        work.operations *= 2;
    work.bytes =
        count * spectrum * (1 + (pass->inverse ? kept : 1)) * (1 + SECTOR_BYTES / 4.0 / row);
    if (pass->multiplies)
        work.bytes += spectrum * (spectrum > CACHED_BYTES && count > GW_FEW_BLOCKS ? count : 1);
    return gw_work_seconds(job, &work);
}

static double tiles_seconds(const gw_job *job, const gw_correlation *problem, int64_t side,
                            double count) {
    const gw_work work = {
        .blocks = count,
        .threads = 4 * (int)side,
        .operations = (double)(side * side) *
                      (side == GW_SMALL_TILE ? GW_SMALL_TILE_OPERATIONS : GW_LARGE_TILE_OPERATIONS),
        .bytes = 2 * sizeof(float) * gw_cell_count(problem->layers, problem->output_size)};
    return gw_work_seconds(job, &work);
}

/* Completes a scheme from its route and block size, and returns its time. */
static double complete(const gw_job *job, const gw_correlation *problem, int paired,
                       double large_bytes, gw_fft_scheme *scheme) {
    const gw_blocks *blocks = &scheme->blocks;
    lay_out_blocks(problem, paired, scheme);
    const double count = (double)problem->layers * (double)gw_tiling_count(&blocks->tiling);
    if (scheme->route == GW_FFT_TILES)
        return tiles_seconds(job, problem, blocks->size[GW_X], count);
    if (!add_passes(job, problem, scheme))
        return INFINITY;
    const double bytes = gw_cell_count(point_bytes(scheme->real), blocks->size);
    double seconds = 0;
    for (int i = 0; i < scheme->passes; i++)
        seconds += pass_seconds(job, scheme->real, blocks, count, &scheme->pass[i]);
    for (int axis = 0; axis < 3 && scheme->route == GW_FFT_LIBRARY; axis++)
        if (problem->kernel_size[axis] > 1)
            seconds += gw_work_seconds(
                job, &(gw_work){.threads = 1, .bytes = GW_CUFFT_BYTES * count * bytes});
    const double size = bytes / large_bytes;
    return seconds * (1 + fmin(pow(size, 4), 0.3) + size / 16 +
                      (bytes > WORTHWHILE_BYTES ? WORTHWHILE_GAIN : 0)) +
           GW_LAUNCH_SECONDS;
}

typedef struct choice {
    gw_fft_scheme scheme;
    double seconds, large_bytes;
} choice;

static void consider(const gw_job *job, const gw_correlation *problem, int paired,
                     gw_fft_scheme scheme, choice *best) {
    const double seconds = complete(job, problem, paired, best->large_bytes, &scheme);
    if (seconds < best->seconds)
        *best = (choice){scheme, seconds, best->large_bytes};
}

/* Tries the lengths along one axis, the others staying as they are. */
static void improve_axis(const gw_job *job, const gw_correlation *problem, int paired, int axis,
                         choice *best) {
    const int64_t taps = problem->kernel_size[axis];
    const int64_t whole = length_from(best->scheme.route, problem->output_size[axis] + taps - 1);
    const int64_t most = gw_min(whole + whole / 4, gw_max(16 * taps, 2 * (int64_t)PART_POINTS));
    gw_fft_scheme scheme = best->scheme;
    for (int64_t length = length_from(best->scheme.route, gw_min(taps + taps / 4, whole));
         length <= most; length = length_from(best->scheme.route, length + 1)) {
        scheme.blocks.size[axis] = length;
        consider(job, problem, paired, scheme, best);
    }
}

/* Improves on `best` with the passes or the cuFFT route, whichever `scheme` names. */
static void choose_blocks(const gw_job *job, const gw_correlation *problem, gw_fft_scheme scheme,
                          choice *best) {
    const int64_t *kernel = problem->kernel_size;
    for (int axis = 0; axis < 3; axis++) {
        int64_t length = gw_max(usual_length(kernel[axis]), GW_LAST_RADIX);
        if (scheme.route == GW_FFT_PASSES && !length_fits(job, scheme.real, length))
            length = tight_length(kernel[axis]);
        scheme.blocks.size[axis] = kernel[axis] > 1 ? length : 1;
    }
    for (int paired = GW_X; paired >= 0; paired--) {
        if (kernel[paired] == 1)
            continue;
        choice own = {scheme, INFINITY, best->large_bytes};
        consider(job, problem, paired, scheme, &own);
        for (int i = 0; i < 6; i++)
            if (kernel[i % 3] > 1)
                improve_axis(job, problem, paired, i % 3, &own);
        if (own.seconds < best->seconds)
            *best = own;
    }
}

static bool tiles_fit(const gw_job *job, const gw_correlation *problem, int64_t side) {
    const int64_t *kernel = problem->kernel_size;
    return problem->real == GW_FLOAT32 && kernel[GW_Z] == 1 && kernel[GW_Y] > 1 &&
           kernel[GW_X] > 1 && kernel[GW_Y] < side && kernel[GW_X] < side &&
           gw_tile_shared_bytes(side) <= job->gpu.shared_bytes &&
           !gw_probe_bars(job->probe, gw_tiles_name(side));
}

double gw_fft_design(const gw_job *job, const gw_correlation *problem, gw_fft_scheme *scheme) {
    const int64_t *kernel = problem->kernel_size;
    choice best = {.seconds = INFINITY, .large_bytes = LARGE_BLOCK_BYTES};
    for (int paired = GW_X; paired >= GW_Y; paired--)
        for (int64_t side = GW_SMALL_TILE; side <= GW_LARGE_TILE; side *= 2)
            if (tiles_fit(job, problem, side))
                consider(job, problem, paired,
                         (gw_fft_scheme){GW_FFT_TILES, GW_FLOAT32, .blocks.size = {1, side, side}},
                         &best);
    const int64_t longest = gw_max(gw_max(kernel[GW_Z], kernel[GW_Y]), kernel[GW_X]);
    if (gw_fft_line_fits(job, problem->real, longest))
        choose_blocks(job, problem, (gw_fft_scheme){GW_FFT_PASSES, .real = problem->real}, &best);
    else if (!gw_probe_bars(job->probe, GW_LIBRARY_NAME))
        choose_blocks(job, problem, (gw_fft_scheme){GW_FFT_LIBRARY, .real = GW_FLOAT64}, &best);
    *scheme = best.scheme;
    return best.seconds;
}

double gw_fft_design_redo(const gw_job *job, const gw_correlation *problem, gw_fft_scheme *scheme) {
    choice best = {.seconds = INFINITY, .large_bytes = LARGE_REDO_BYTES};
    choose_blocks(job, problem, (gw_fft_scheme){GW_FFT_PASSES, .real = GW_FLOAT64}, &best);
    *scheme = best.scheme;
    return best.seconds;
}

double gw_fft_design_whole(const gw_job *job, const gw_correlation *problem, gw_dtype real,
                           gw_fft_scheme *scheme) {
    *scheme = (gw_fft_scheme){GW_FFT_PASSES, .real = real};
    for (int axis = 0; axis < 3; axis++) {
        const int64_t taps = problem->kernel_size[axis];
        const int64_t cells = gw_divide_up(problem->output_size[axis], axis == GW_X ? 2 : 1);
        if (cells + taps > LONGEST_LINE || (taps == 1 && (cells > 1 || axis != GW_Z)))
            return INFINITY;
        scheme->blocks.size[axis] = taps > 1 ? length_from(GW_FFT_PASSES, cells + taps - 1) : 1;
    }
    return complete(job, problem, GW_X, INFINITY, scheme);
}
