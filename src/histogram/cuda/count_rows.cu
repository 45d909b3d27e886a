/* Counts contiguous rows of 8-bit, 16-bit and float32 values. Each lane loads a few aligned 16-byte
 * vectors of a segment, then increments the counters of counters.cuh. Memory bounds the speed. */
#include "histogram/cuda/counters.cuh"

static const char NAME[] = "histogram rows";

enum form {
    PLAIN,   /* 1, 2 or 4 channels */
    TRIPLES, /* 3 channels */
    MASKED,
    PACKED
};

/* A lane's vectors: 64 KB in flight on a multiprocessor. A mask's take the registers of half. */
static constexpr __host__ __device__ int vectors_in(form wanted, int size) {
    return wanted == MASKED && size < 4 ? 2 : 4;
}

template <form FORM>
GW_DEVICE int channel_of(const gw_counting &all, int cell) {
    return FORM == TRIPLES ? cell % 3 : FORM == PLAIN ? cell & (all.scan.channels - 1) : 0;
}

/* The cells before a row's first aligned vector and after its last: under 16 of each. */
template <typename Cell, form FORM>
GW_DEVICE void count_ends(const gw_counting &all, const Cell *row, const char *mask, int head,
                          int tail) {
    const int lane = threadIdx.x % GW_WARP;
    if (lane >= head + tail)
        return;
    const int from_end = lane - head + 1; /* a row holds whole pixels, so this gives the channel */
    const int64_t x = lane < head ? lane : all.scan.length - from_end;
    if (FORM == MASKED && !mask[x])
        return;
    const int index = gw_index_of<Cell, FORM == PACKED>(all, row[x], 0);
    const int channel = channel_of<FORM>(all, lane < head ? lane : 48 - from_end);
    if (FORM == PACKED)
        gw_add_packed<Cell, false, 1>(all.counters, {index}, 1);
    else
        atomicAdd(gw_lane_counters(all.counters, channel) + index * all.counters.copies, 1);
}

template <typename Cell>
GW_DEVICE void count_packed(const gw_counting &all, const unsigned (&words)[4]) {
    constexpr int IN_WORD = 4 / sizeof(Cell), CELLS = 4 * IN_WORD;
    const unsigned flat = IN_WORD == 1 ? words[0] : __byte_perm(words[0], 0, 0x1010);
    if (((words[0] ^ flat) | (words[1] ^ flat) | (words[2] ^ flat) | (words[3] ^ flat)) == 0) {
        gw_add_packed_alike<Cell, false>(all.counters, gw_index_of<Cell, true>(all, flat, 0),
                                         CELLS);
        return;
    }
    int indices[CELLS];
#pragma unroll
    for (int i = 0; i < CELLS; i++)
        indices[i] = gw_index_of<Cell, true>(all, words[i / IN_WORD], i % IN_WORD);
    gw_add_packed<Cell, false>(all.counters, indices, 1);
}

template <typename Cell, form FORM>
GW_DEVICE void count_segment(const gw_counting &all, int64_t layer, int64_t segment) {
    constexpr int CELLS = GW_VECTOR_BYTES / sizeof(Cell), IN_WORD = 4 / sizeof(Cell);
    constexpr int VECTORS = vectors_in(FORM, sizeof(Cell)), PERIOD = FORM == TRIPLES ? 3 : 4;
    const gw_scan &scan = all.scan;
    const int64_t y = scan.rows == 1 ? 0 : segment / scan.row_segments;
    const int64_t part = segment - y * scan.row_segments;
    const Cell *row = (const Cell *)gw_scan_row(&scan, GW_VALUES, layer, y);
    const char *mask = FORM == MASKED ? gw_scan_row(&scan, GW_MASK, layer, y) : nullptr;
    const int head = (int)gw_min(-(uintptr_t)row % GW_VECTOR_BYTES / sizeof(Cell), scan.length);
    const uint64_t body = scan.length - head;
    const int64_t first = part * VECTORS * GW_WARP + threadIdx.x % GW_WARP;
    const int left = (int)gw_min((int64_t)(body / CELLS) - first, VECTORS * GW_WARP);

    gw_vector<unsigned> vectors[VECTORS];
    gw_vector<unsigned, CELLS / 4> masks[VECTORS];
#pragma unroll
    for (int v = 0; v < VECTORS; v++) {
        if (v * GW_WARP < left) {
            const uint4 loaded = __ldcs((const uint4 *)(row + head) + first + v * GW_WARP);
            vectors[v] = {{loaded.x, loaded.y, loaded.z, loaded.w}};
            if (FORM == MASKED)
                masks[v] =
                    ((const gw_vector<unsigned, CELLS / 4> *)(mask + head))[first + v * GW_WARP];
        }
    }
    if (part == 0)
        count_ends<Cell, FORM>(all, row, mask, head, (int)(body % CELLS));

    unsigned *counters[PERIOD];
    const int phase = head + (FORM == TRIPLES ? (int)((uint64_t)first % 3) * CELLS : 0);
#pragma unroll
    for (int i = 0; i < PERIOD; i++)
        counters[i] = gw_lane_counters(all.counters, channel_of<FORM>(all, phase + i));
#pragma unroll
    for (int v = 0; v < VECTORS; v++) {
        if (v * GW_WARP >= left)
            break;
        if constexpr (FORM == PACKED) {
            count_packed<Cell>(all, vectors[v].at);
        } else {
#pragma unroll
            for (int i = 0; i < CELLS; i++) {
                int index = gw_index_of<Cell, false>(all, vectors[v].at[i / IN_WORD], i % IN_WORD);
                if (FORM == MASKED)
                    index =
                        masks[v].at[i / 4] & 0xffU << 8 * (i % 4) ? index : all.counters.indices;
                atomicAdd(
                    counters[(v * GW_WARP * CELLS + i) % PERIOD] + index * all.counters.copies, 1);
            }
        }
    }
}

template <typename Cell, form FORM>
static __global__ void __launch_bounds__(GW_COUNT_THREADS)
    count_rows_kernel(GW_PARAMETER gw_counting all) {
    gw_count_block<Cell, FORM == PACKED>(all, [&](int64_t layer, int64_t segment) {
        count_segment<Cell, FORM>(all, layer, segment);
    });
}

/* Whether the mask's bytes are aligned wherever the values' vectors are. */
static bool mask_keeps_step(const gw_scan *scan, int size) {
    const gw_operand &values = scan->of[GW_VALUES], &mask = scan->of[GW_MASK];
    uint64_t apart = (uintptr_t)values.data - (uintptr_t)mask.data * size;
    for (int axis = 0; axis < scan->axes; axis++)
        apart |= values.stride[axis] - mask.stride[axis] * size;
    return gw_element_size(mask.dtype) == 1 && mask.step == 1 && apart % GW_VECTOR_BYTES == 0;
}

bool gw_cuda_can_count_rows(const gw_job *job, const gw_scan *scan, const gw_binning *binning) {
    const int size = gw_element_size(scan->of[GW_VALUES].dtype);
    const int slices = gw_counters_slices(job, scan, binning);
    if (gw_probe_bars(job->probe, NAME) || !gw_is_narrow(binning) ||
        scan->of[GW_VALUES].step != size || scan->channels > GW_MOST_COLOURS)
        return false;
    return scan->of[GW_MASK].data ? slices == 0 && mask_keeps_step(scan, size)
                                  : slices == 0 || slices == 1;
}

template <typename Cell>
static auto kernel_for(form wanted) {
    if constexpr (sizeof(Cell) > 1)
        if (wanted == PACKED)
            return count_rows_kernel<Cell, PACKED>;
    return wanted == TRIPLES  ? count_rows_kernel<Cell, TRIPLES>
           : wanted == MASKED ? count_rows_kernel<Cell, MASKED>
                              : count_rows_kernel<Cell, PLAIN>;
}

gw_status gw_cuda_count_rows(const gw_job *job, const gw_scan *scan, const gw_binning *binning,
                             const gw_tallies *tallies) {
    const int size = gw_element_size(scan->of[GW_VALUES].dtype);
    const form wanted = gw_counters_slices(job, scan, binning) ? PACKED
                        : scan->of[GW_MASK].data               ? MASKED
                        : scan->channels == 3                  ? TRIPLES
                                                               : PLAIN;
    const auto kernel = size == 1   ? kernel_for<uint8_t>(wanted)
                        : size == 2 ? kernel_for<uint16_t>(wanted)
                                    : kernel_for<uint32_t>(wanted);
    const int segment_cells = vectors_in(wanted, size) * GW_WARP * GW_VECTOR_BYTES / size;
    return gw_counters_launch(job, NAME, kernel, scan, segment_cells, binning, tallies);
}
