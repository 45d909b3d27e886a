/* Resampling traces on a GPU, a block to a signal. Both transforms lie in shared memory, or for
 * long signals in global memory. Shared memory's bandwidth bounds it. */
#include "cuda/kernel.cuh"
#include "wave/signal.h"

#include <stdlib.h>

enum {
    MOST_THREADS = 1024,
    MOST_WORK_BYTES = 1 << 28 /* for all blocks together, if one needs no more */
};

template <typename Real>
struct alignas(2 * sizeof(Real)) complex_of {
    Real re, im;
};

template <typename Real>
GW_DEVICE complex_of<Real> operator*(complex_of<Real> a, complex_of<Real> b) {
    return {a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
}

/* a + b and a - b. */
template <typename Real>
GW_DEVICE void butterfly(complex_of<Real> &a, complex_of<Real> &b) {
    const complex_of<Real> sum = {a.re + b.re, a.im + b.im};
    b = {a.re - b.re, a.im - b.im};
    a = sum;
}

/* exp(-i pi turn) */
GW_DEVICE complex_of<float> twiddle(float turn) {
    complex_of<float> root;
    sincospif(-turn, &root.im, &root.re);
    return root;
}

GW_DEVICE complex_of<double> twiddle(double turn) {
    complex_of<double> root;
    sincospi(-turn, &root.im, &root.re);
    return root;
}

/* A transform's points, in place. */
template <typename Real>
struct tile {
    complex_of<Real> *data;
    int bits;

    /* Folding the highest bits in spreads a bit-reversed warp over the banks. */
    __device__ complex_of<Real> &operator[](int i) const {
        return data[i ^ (i >> 4 & 15) ^ (bits > 8 ? i >> (bits - 4) : 0)];
    }

    /* Where point n goes before the transform. */
    __device__ complex_of<Real> &input(int n) const {
        return (*this)[(int)(__brev(n) >> (32 - bits))];
    }
};

template <typename Real>
GW_DEVICE void clear(const tile<Real> &points) {
    for (int i = threadIdx.x; i < 1 << points.bits; i += blockDim.x)
        points.data[i] = {};
}

/* Decimation in time, two stages to a pass. */
template <typename Real>
GW_DEVICE void transform(const tile<Real> &points) {
    const int size = 1 << points.bits;
    __syncthreads();
    for (int i = threadIdx.x; points.bits % 2 && i < size / 2; i += blockDim.x)
        butterfly(points[2 * i], points[2 * i + 1]);
    for (int span = 1 + points.bits % 2; span < size; span *= 4) {
        const Real turn = (Real)0.5 / (Real)span;
        __syncthreads();
        for (int i = threadIdx.x; i < size / 4; i += blockDim.x) {
            const int k = i & (span - 1), first = 4 * (i - k) + k;
            const complex_of<Real> outer = twiddle((Real)k * turn), inner = outer * outer;
            complex_of<Real> a = points[first], b = points[first + span] * inner;
            complex_of<Real> c = points[first + 2 * span], d = points[first + 3 * span] * inner;
            butterfly(a, b);
            butterfly(c, d);
            c = c * outer;
            d = d * complex_of<Real>{outer.im, -outer.re};
            butterfly(a, c);
            butterfly(b, d);
            points[first] = a;
            points[first + span] = b;
            points[first + 2 * span] = c;
            points[first + 3 * span] = d;
        }
    }
    __syncthreads();
}

/* A gw_signal_plan, with its tables as a warp reads them best. */
template <typename Real>
struct resampling {
    gw_signals input, output;
    int centre, forward_bits, back_bits, bins, out_steps;
    int lowest, end;    /* of the input's bins that are read */
    const Real *weight; /* [tap][bin], and then the gains' two parts */
    const Real *taper;
    const int *first;       /* of each bin */
    const int *reader;      /* the first bin that reads each of the input's, from `lowest` */
    complex_of<Real> *work; /* NULL for shared memory */
};

template <typename Real>
GW_DEVICE Real &sample(const gw_signals &signals, int64_t signal, int n) {
    return ((Real *)signals.data)[signal * signals.signal_stride + n * signals.time_stride];
}

template <typename Real>
GW_DEVICE complex_of<Real> gain(const resampling<Real> &plan, int k) {
    const Real *parts = plan.weight + (int64_t)GW_SIGNAL_TAPS * plan.bins + k;
    return {parts[0], parts[plan.bins]};
}

template <typename Real>
GW_DEVICE void resample(const resampling<Real> &plan, int64_t signal, const tile<Real> &spectrum,
                        const tile<Real> &output) {
    const int mask = (1 << spectrum.bits) - 1, last = (int)plan.input.length - 1;
    for (int n = threadIdx.x; n <= last + plan.input.continued; n += blockDim.x) {
        Real value = sample<Real>(plan.input, signal, min(n, last));
        if (n > last)
            value = 2 * value - (n > 2 * last ? 0 : sample<Real>(plan.input, signal, 2 * last - n));
        spectrum.input((n - plan.centre) & mask).re = value * plan.taper[n];
    }
    transform(spectrum);
    for (int k = threadIdx.x; k < plan.bins; k += blockDim.x) {
        const int first = plan.first[k];
        complex_of<Real> sum = {};
#pragma unroll 8
        for (int tap = 0; tap < GW_SIGNAL_TAPS; tap++) {
            const complex_of<Real> bin = spectrum[(first + tap) & mask];
            const Real weight = plan.weight[(int64_t)tap * plan.bins + k];
            sum = {sum.re + bin.re * weight, sum.im + bin.im * weight};
        }
        sum = sum * gain(plan, k);
        output.input(k) = {sum.re, -sum.im};
    }
    transform(output);
    for (int n = threadIdx.x; n < plan.output.length; n += blockDim.x)
        sample<Real>(plan.output, signal, n) = output[n * plan.out_steps].re;
}

/* Each of the input's bins gathers from those that read it, so that its sum has one order. */
template <typename Real>
GW_DEVICE void resample_back(const resampling<Real> &plan, int64_t signal,
                             const tile<Real> &spectrum, const tile<Real> &output) {
    const int size = 1 << spectrum.bits, last = (int)plan.input.length - 1;
    for (int n = threadIdx.x; n < plan.output.length; n += blockDim.x)
        output.input(n * plan.out_steps).re = sample<Real>(plan.output, signal, n);
    transform(output);
    for (int k = threadIdx.x; k < plan.bins; k += blockDim.x)
        output[k] = complex_of<Real>{output[k].re, -output[k].im} * gain(plan, k);
    __syncthreads();
    for (int place = plan.lowest + threadIdx.x; place < min(plan.end, plan.lowest + size);
         place += blockDim.x) {
        complex_of<Real> sum = {};
        for (int j = place; j < plan.end; j += size) {
            for (int k = plan.reader[j - plan.lowest]; k < plan.bins && plan.first[k] <= j; k++) {
                const Real weight = plan.weight[(int64_t)(j - plan.first[k]) * plan.bins + k];
                sum = {sum.re + output[k].re * weight, sum.im + output[k].im * weight};
            }
        }
        spectrum.input(place & (size - 1)) = sum;
    }
    transform(spectrum);
    const auto tapered = [&](int n) {
        return spectrum[(n - plan.centre) & (size - 1)].re * plan.taper[n];
    };
    for (int n = threadIdx.x; n <= last; n += blockDim.x) {
        Real value = tapered(n);
        if (n < last && last - n <= plan.input.continued)
            value -= tapered(2 * last - n);
        for (int beyond = 1; n == last && beyond <= plan.input.continued; beyond++)
            value += 2 * tapered(last + beyond);
        sample<Real>(plan.input, signal, n) = value;
    }
}

template <typename Real>
static __global__ void __launch_bounds__(MOST_THREADS)
    resample_kernel(GW_PARAMETER resampling<Real> plan, bool transposed) {
    const int64_t size = 1 << plan.forward_bits, both = size + (1 << plan.back_bits);
    complex_of<Real> *room =
        plan.work ? plan.work + blockIdx.x * both : gw_shared<complex_of<Real>>();
    const tile<Real> spectrum = {room, plan.forward_bits}, output = {room + size, plan.back_bits};
    for (int64_t signal = blockIdx.x; signal < plan.input.count; signal += gridDim.x) {
        clear(spectrum);
        clear(output);
        __syncthreads();
        if (transposed)
            resample_back(plan, signal, spectrum, output);
        else
            resample(plan, signal, spectrum, output);
        __syncthreads();
    }
}

/* Sets the tables' addresses, and fills `tables` with them. */
template <typename Real>
static gw_status load_tables(const gw_job *job, const gw_signal_plan *from, resampling<Real> *plan,
                             gw_buffer *tables) {
    const int64_t bins = plan->bins, length = from->input.length + from->input.continued;
    const int64_t reals = (GW_SIGNAL_TAPS + 2) * bins + length, read = plan->end - plan->lowest;
    const int64_t bytes = reals * sizeof(Real) + (bins + read) * sizeof(int);
    Real *weight = (Real *)malloc(bytes);
    if (!weight)
        return GW_FAIL(GW_ERROR_MEMORY, "out of memory for the spectra of traces");
    Real *taper = weight + reals - length;
    int *first = (int *)(weight + reals), *reader = first + bins;
    for (int64_t k = 0; k < bins; k++) {
        const gw_signal_bin &bin = from->bin[k];
        first[k] = (int)bin.first;
        for (int row = 0; row < GW_SIGNAL_TAPS + 2; row++)
            weight[row * bins + k] =
                (Real)(row < GW_SIGNAL_TAPS ? bin.weight[row] : bin.gain[row - GW_SIGNAL_TAPS]);
    }
    for (int64_t n = 0; n < length; n++)
        taper[n] = (Real)from->taper[n];
    for (int j = 0, k = 0; j < read; j++) {
        while (first[k] + GW_SIGNAL_TAPS <= plan->lowest + j)
            k++;
        reader[j] = k;
    }
    const gw_status status = gw_buffer_fill(job, tables, weight, bytes);
    free(weight);
    GW_TRY(status);
    plan->weight = (const Real *)tables->data;
    plan->taper = plan->weight + reals - length;
    plan->first = (const int *)(plan->weight + reals);
    plan->reader = plan->first + bins;
    return GW_OK;
}

template <typename Real>
static gw_status launch(gw_job *job, const gw_signal_plan *from, gw_buffer *tables,
                        gw_buffer *work) {
    resampling<Real> plan = {from->input,
                             from->output,
                             (int)from->centre,
                             __builtin_ctzll(from->forward_size),
                             __builtin_ctzll(from->back_size),
                             (int)from->bins,
                             (int)from->out_steps,
                             (int)from->bin[0].first,
                             (int)from->bin[from->bins - 1].first + GW_SIGNAL_TAPS,
                             NULL,
                             NULL,
                             NULL,
                             NULL,
                             NULL};
    GW_TRY(load_tables(job, from, &plan, tables));
    const int64_t bytes = (from->forward_size + from->back_size) * sizeof(complex_of<Real>);
    const int threads = (int)gw_clamp(from->forward_size / 8, GW_WARP, MOST_THREADS);
    const bool fits = (size_t)bytes <= job->gpu.shared_bytes;
    int64_t blocks =
        gw_min(from->input.count, job->gpu.multiprocessors * (2 * MOST_THREADS / threads));
    if (!fits) {
        size_t room;
        GW_TRY(gw_job_room(job, &room));
        blocks = gw_clamp(gw_min(room, MOST_WORK_BYTES) / bytes, 1, blocks);
        GW_TRY(gw_buffer_reserve(job, work, blocks, bytes));
        plan.work = (complex_of<Real> *)work->data;
    }
    GW_TRY(gw_launch(job, "wave resampling", resample_kernel<Real>, (unsigned)blocks, threads,
                     fits ? bytes : 0, plan, from->transposed));
    return gw_cuda_wait(job->call.stream);
}

static gw_status resample_on_gpu(gw_job *job, const gw_signal_plan *plan) {
    gw_buffer tables = {}, work = {};
    const gw_status status = plan->input.dtype == GW_FLOAT64
                                 ? launch<double>(job, plan, &tables, &work)
                                 : launch<float>(job, plan, &tables, &work);
    gw_buffer_release(&tables);
    gw_buffer_release(&work);
    return status;
}

const gw_signal_backend gw_signal_cuda = {resample_on_gpu};
