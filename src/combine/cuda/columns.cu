/* Combining on a GPU. A thread folds one column with a batch of loads in flight, which memory
 * bounds. For medians a block holds some columns in shared memory, each in its own bank, and sorts
 * them by a network; the taller they are, the fewer it holds and the more threads share each. Then
 * shared memory's rate bounds it. Columns too tall for that are sorted in global memory. */
#include "combine/backend.h"
#include "cuda/cells.cuh"

enum {
    THREADS = 256,
    USUAL_BYTES = 32 << 10, /* of columns in a block, so that several share a multiprocessor */
    HEAD_BYTES = THREADS * (sizeof(double) + sizeof(int)), /* each column's median and count */
    MOST_BLOCKS = 1 << 20,
    LONGEST_RUN = 1 << 30
};

/* A column's cell in the first frame, in each array. */
struct column {
    const char *input, *mask;
    char *output;
};

GW_DEVICE column column_at(const gw_columns &of, int64_t index) {
    const int64_t layer = index / of.input.size[GW_X], x = index % of.input.size[GW_X];
    return {gw_stack_layer(&of.input, layer) + x * of.input.stride[GW_X],
            of.mask.data ? gw_stack_layer(&of.mask, layer) + x * of.mask.stride[GW_X] : nullptr,
            gw_stack_layer(&of.output, layer) + x * of.output.stride[GW_X]};
}

/* Calls visit(value) for every `step`th frame from `first`, with NaN for what the mask leaves out.
 */
template <typename Real, typename Visit>
GW_DEVICE void visit_column(const gw_columns &of, column at, int first, int step, Visit visit) {
    const int64_t stride = of.input.stride[GW_Y], mask_stride = of.mask.stride[GW_Y];
    const char *kept = at.mask ? at.mask + first * mask_stride : nullptr;
    const bool bytes = gw_cell_bytes(of.mask.dtype) == 1;
    for (int64_t y = first; y < of.input.size[GW_Y]; y += (int64_t)LONGEST_RUN * step) {
        const int count = (int)gw_min(gw_divide_up(of.input.size[GW_Y] - y, step), LONGEST_RUN);
        gw_run_visit<Real>(of.input, at.input + y * stride, step * stride, count, [&](Real value) {
            if (kept) {
                if (bytes ? *kept == 0 : gw_load<double>(of.mask, kept) == 0)
                    value = NAN;
                kept += step * mask_stride;
            }
            visit(value);
        });
    }
}

template <typename Real>
static __global__ void GW_BOUNDS(THREADS, 4) fold_kernel(GW_PARAMETER gw_columns of) {
    const int64_t columns = of.input.layers * of.input.size[GW_X];
    const bool sums = of.method != GW_COMBINE_MAX && of.method != GW_COMBINE_MIN;
    const Real sign = of.method == GW_COMBINE_MIN ? -1 : 1;
    for (int64_t i = blockIdx.x * THREADS + threadIdx.x; i < columns; i += gridDim.x * THREADS) {
        const column at = column_at(of, i);
        double sum = 0;
        Real most = -INFINITY;
        int64_t count = 0;
        visit_column<Real>(of, at, 0, 1, [&](Real value) {
            count += value == value;
            most = sign * value > most ? sign * value : most;
            if (sums && value == value)
                sum += value;
        });
        gw_store<double>(of.output, at.output,
                         gw_total_end(of.method, sums ? sum : sign * most, (double)count));
    }
}

/* A thread's share of the work on a column, whose cells lie blockDim.x apart. */
template <typename Real>
struct sorter {
    Real *cells;
    int count, half;

    __device__ __forceinline__ Real &operator[](int i) const {
        return cells[i * blockDim.x];
    }

    __device__ __forceinline__ void meet() const {
        if (blockDim.y > 1)
            __syncthreads();
    }

    /* Orders cells i and i + apart for each i whose bit `bit` is as in `wanted`. */
    __device__ __forceinline__ void order(int apart, int bit, int wanted) const {
        for (int t = threadIdx.y;; t += blockDim.y) {
            const int i = (t + (t & -bit)) | wanted;
            if (i + apart >= count)
                break;
            const Real a = (*this)[i], b = (*this)[i + apart];
            (*this)[i] = a < b ? a : b;
            (*this)[i + apart] = a < b ? b : a;
        }
        meet();
    }

    /* Batcher's merge exchange. Its first passes alone sort cells that fall and then rise. */
    __device__ __forceinline__ void sort(bool bitonic) const {
        for (int bit = half; bit > 0; bit /= 2) {
            order(bit, bit, 0);
            for (int far = half; far > bit && !bitonic; far /= 2)
                order(far - bit, bit, bit);
        }
    }

    __device__ __forceinline__ double middle(int known) const {
        return known ? gw_middle_of((*this)[(known - 1) / 2], (*this)[known / 2]) : NAN;
    }
};

template <typename Real>
GW_DEVICE double clipped_mean(const gw_columns &of, column at, Real median, Real reach) {
    double sum = 0;
    int count = 0;
    visit_column<Real>(of, at, 0, 1, [&](Real value) {
        if (GW_DISTANCE(value, median) <= reach) {
            sum += value;
            count++;
        }
    });
    return gw_total_end(GW_COMBINE_CLIPPED, sum, count);
}

/* Missing values sort last, as infinities. Threads past the last column repeat it. */
template <typename Real, bool SHARED>
static __global__ void GW_BOUNDS(THREADS, 4)
    median_kernel(GW_PARAMETER gw_columns of, int half, Real *scratch) {
    const int64_t columns = of.input.layers * of.input.size[GW_X];
    const int frames = (int)of.input.size[GW_Y];
    double &median = gw_shared<double>()[threadIdx.x];
    int &known = ((int *)(gw_shared<double>() + THREADS))[threadIdx.x];
    Real *cells = SHARED ? (Real *)(gw_shared<char>() + HEAD_BYTES)
                         : scratch + (int64_t)blockIdx.x * blockDim.x * frames;
    const sorter<Real> sorted = {cells + threadIdx.x, frames, half};
    for (int64_t first = blockIdx.x * blockDim.x; first < columns;
         first += gridDim.x * blockDim.x) {
        const column at = column_at(of, gw_min(first + threadIdx.x, columns - 1));
        int y = threadIdx.y, found = 0;
        if (y == 0)
            known = 0;
        sorted.meet();
        visit_column<Real>(of, at, y, blockDim.y, [&](Real value) {
            found += value == value;
            sorted[y] = value == value ? value : INFINITY;
            y += blockDim.y;
        });
        atomicAdd(&known, found);
        sorted.meet();
        sorted.sort(false);
        if (threadIdx.y == 0)
            median = sorted.middle(known);
        sorted.meet();
        double result = median;
        if (of.method == GW_COMBINE_CLIPPED) {
            const Real centre = (Real)result;
            for (y = threadIdx.y; y < known; y += blockDim.y)
                sorted[y] = GW_DISTANCE(sorted[y], centre);
            sorted.meet();
            sorted.sort(true);
            if (threadIdx.y == 0)
                result = clipped_mean(of, at, centre, (Real)(of.reach * sorted.middle(known)));
        }
        if (threadIdx.y == 0 && first + threadIdx.x < columns)
            gw_store<double>(of.output, at.output, result);
    }
}

/* How many columns a block holds in shared memory: 0 if not even one. */
static int shared_columns(const gw_job *job, int64_t column_bytes) {
    int columns = THREADS;
    while (columns * column_bytes > (int64_t)job->gpu.shared_bytes - HEAD_BYTES ||
           (columns > GW_WARP && columns * column_bytes > USUAL_BYTES))
        columns /= 2;
    return columns;
}

static gw_status prepare(gw_job *job, gw_combine_method method, gw_dtype dtype, int64_t frames,
                         gw_buffer *scratch) {
    const int64_t column_bytes = frames * gw_element_size(gw_dtype_result(dtype));
    if (!gw_combine_sorts(method) || shared_columns(job, column_bytes) > 0)
        return GW_OK;
    const int64_t columns = gw_clamp((64 << 20) / column_bytes, 1, job->gpu.multiprocessors);
    return gw_buffer_reserve(job, scratch, columns, column_bytes);
}

template <typename Real>
static gw_status run_as(gw_job *job, const gw_columns &of, const gw_buffer *scratch) {
    const int64_t columns = of.input.layers * of.input.size[GW_X], frames = of.input.size[GW_Y];
    const int64_t column_bytes = frames * (int64_t)sizeof(Real);
    if (!gw_combine_sorts(of.method) || frames == 0)
        return gw_launch(job, "combining fold", fold_kernel<Real>,
                         (unsigned)gw_min(gw_divide_up(columns, THREADS), MOST_BLOCKS), THREADS, 0,
                         of);
    const int held = shared_columns(job, column_bytes), half = (int)gw_half_of(frames);
    if (held == 0)
        return gw_launch(job, "median in global memory", median_kernel<Real, false>,
                         (unsigned)gw_min(columns, (int64_t)scratch->bytes / column_bytes),
                         dim3(1, THREADS), HEAD_BYTES, of, half, (Real *)scratch->data);
    return gw_launch(job, "median in shared memory", median_kernel<Real, true>,
                     (unsigned)gw_min(gw_divide_up(columns, held), MOST_BLOCKS),
                     dim3(held, THREADS / held), HEAD_BYTES + held * column_bytes, of, half,
                     (Real *)nullptr);
}

static gw_status run(gw_job *job, const gw_columns *columns, gw_buffer *scratch) {
    return gw_dtype_result(columns->input.dtype) == GW_FLOAT32
               ? run_as<float>(job, *columns, scratch)
               : run_as<double>(job, *columns, scratch);
}

const gw_combine_backend gw_combine_cuda = {prepare, run};
