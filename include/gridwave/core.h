/* What every operation shares: status codes, array views, devices, contexts and boundary rules.
 *
 * Conventions of the whole API:
 * - Shapes, coordinates and matrices go slowest axis first: (z, y, x).
 * - An options struct starts with its own size and only grows. Zero means the default in every
 *   other field, and a NULL pointer to one means all defaults:
 *       gw_context_options options = {.size = sizeof options, .threads = 4};
 * - A function that fails returns a status and leaves a message for gw_last_error().
 * - A context may be shared between threads. A plan serves one run at a time, and must be
 *   destroyed before its context.
 */
#ifndef GRIDWAVE_CORE_H
#define GRIDWAVE_CORE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define GW_VERSION "0.2.0"
#define GW_API __attribute__((visibility("default")))

/* Axes of an array, and axes that one convolution, warp or stencil works along. */
#define GW_MAX_AXES 8
#define GW_MAX_SPATIAL_AXES 3

/* The version of the library that is running, such as "0.2.0". */
GW_API const char *gw_version(void);

/* ---- Errors ---- */

typedef enum gw_status {
    GW_OK = 0,
    GW_ERROR_VALUE,    /* an argument is outside what is allowed */
    GW_ERROR_TYPE,     /* an element type is not allowed */
    GW_ERROR_MEMORY,   /* host or GPU memory ran out, or the budget would be passed */
    GW_ERROR_DEVICE,   /* the GPU is absent or failed */
    GW_ERROR_FILE,     /* a file is missing, damaged or cannot be written */
    GW_ERROR_CANCELLED /* the progress callback asked to stop */
} gw_status;

/* One line on the calling thread's latest failure. It lasts until that thread's next one. */
GW_API const char *gw_last_error(void);

/* Sets the calling thread's message and returns `status`. An argument may be gw_last_error(). */
GW_API gw_status gw_error_set(gw_status status, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* ---- Element types ---- */

typedef enum gw_dtype {
    GW_DTYPE_DEFAULT = 0,
    GW_BOOL,
    GW_UINT8,
    GW_INT8,
    GW_UINT16,
    GW_INT16,
    GW_UINT32,
    GW_INT32,
    GW_UINT64,
    GW_INT64,
    GW_FLOAT16,
    GW_FLOAT32,
    GW_FLOAT64,
    GW_BFLOAT16, /* the upper half of a float32 */
    /* A real part, then an imaginary one, each in the view's byte order. The linear filters, the
     * sampling functions, the stencil and gw_copy() take them; the rest fail with GW_ERROR_TYPE. */
    GW_COMPLEX64,
    GW_COMPLEX128
} gw_dtype;

/* Bytes in one element; 0 if `dtype` is not a type. */
GW_API size_t gw_dtype_size(gw_dtype dtype);

/* NumPy's name for the type, and the reverse. */
GW_API const char *gw_dtype_name(gw_dtype dtype);
GW_API gw_status gw_dtype_parse(const char *name, gw_dtype *dtype);

/* The usual output type: a complex type's own, float64 for float64 and 32- or 64-bit integers, else
 * float32. */
GW_API gw_dtype gw_dtype_result(gw_dtype input);

/* ---- Devices ---- */

typedef enum gw_device_kind {
    GW_DEVICE_DEFAULT = 0, /* in context options only: $GRIDWAVE_DEVICE, else GW_DEVICE_AUTO */
    GW_DEVICE_AUTO,        /* in context options only: the GPU where it wins, transfers counted */
    GW_DEVICE_CPU,
    GW_DEVICE_CUDA
} gw_device_kind;

typedef struct gw_device {
    gw_device_kind kind;
    int index; /* the CUDA device number; 0 otherwise */
} gw_device;

/* Reads "auto", "cpu", "cuda" or "cuda:N". */
GW_API gw_status gw_device_parse(const char *name, gw_device *device);

/* Counts the GPUs. With none to use, `count` is 0 and the failure's message says why. */
GW_API gw_status gw_cuda_count(int *count);

typedef struct gw_cuda_info {
    size_t size; /* set by the caller */
    char name[256];
    int capability; /* 90 for compute capability 9.0 */
    int multiprocessors;
    size_t memory_bytes;
} gw_cuda_info;

GW_API gw_status gw_cuda_describe(int index, gw_cuda_info *info);

/* The CPU's vector instructions. */
typedef enum gw_isa {
    GW_ISA_DEFAULT = 0, /* $GRIDWAVE_ISA, else the best there is */
    GW_ISA_BASELINE,    /* "baseline": SSE2, NEON */
    GW_ISA_AVX2,        /* "avx2": x86-64-v3 */
    GW_ISA_AVX512       /* "avx512": x86-64-v4 */
} gw_isa;

GW_API const char *gw_isa_name(gw_isa isa);

/* ---- Contexts ---- */

typedef struct gw_context gw_context;

typedef struct gw_context_options {
    size_t size;
    gw_device device; /* where host arrays are computed; a GPU array stays on its GPU */
    int threads;      /* default: $OMP_NUM_THREADS, else the cores that the process may use */
    gw_isa isa;       /* a cap: a CPU without it uses the best it has */
    /* A budget for one call or plan. Host arrays that need more are worked on in pieces, or refused
     * before the work starts. Default: $GRIDWAVE_MEMORY, else a GPU's free memory, and on the CPU
     * what the process's cgroups leave. */
    size_t memory_bytes;
    size_t shared_memory_bytes; /* a cap on a GPU block's shared memory; 48 KiB or more */
    const char *cufft_path;     /* the cuFFT library, if the loader does not find it; copied */
} gw_context_options;

/* Reads an amount with its unit, such as "512M" or "1.5 GiB". Each unit is 1024 of the last. */
GW_API gw_status gw_memory_parse(const char *text, size_t *bytes);

/* The host memory that the process can still take: what the machine has available, within the
 * limits of its cgroups (a container's, or a batch job's). */
GW_API size_t gw_memory_available(void);

/* Fails with GW_ERROR_DEVICE if a GPU is asked for and cannot be used. Otherwise CUDA is not
 * started until a call needs it. */
GW_API gw_status gw_context_create(const gw_context_options *options, gw_context **context);

/* Also ends the context's threads, so it must come before the library is unloaded. */
GW_API void gw_context_destroy(gw_context *context);

/* The settings in force, with defaults resolved. */
GW_API gw_device gw_context_device(const gw_context *context);
GW_API int gw_context_threads(const gw_context *context);
GW_API gw_isa gw_context_isa(const gw_context *context);
GW_API size_t gw_context_memory_bytes(const gw_context *context); /* 0 for no budget */

/* Fails with GW_ERROR_MEMORY if `bytes` more of host memory would pass a cgroup's limit. malloc()
 * would grant them, and the process be killed on using them. */
GW_API gw_status gw_context_check_memory(const gw_context *context, size_t bytes);

/* Told the share done, 0 to 1, on the calling thread, about 20 times a second. A non-zero return
 * ends the call with GW_ERROR_CANCELLED and leaves its output undefined. */
typedef int gw_progress_fn(void *data, double done);

/* How one call runs. With every array on the GPU, the work is queued on `stream` and a plan's run
 * returns without waiting or allocating. With its output on the host, it returns when done. */
typedef struct gw_call {
    size_t size;
    void *stream; /* a cudaStream_t */
    gw_progress_fn *progress;
    void *progress_data;
} gw_call;

/* Waits for the work queued on the call's stream. Does nothing for the CPU. */
GW_API gw_status gw_device_synchronize(gw_device device, const gw_call *call);

/* ---- Arrays ---- */

/* An array that the caller owns. */
typedef struct gw_view {
    void *data; /* element (0, 0, ...); on a GPU, aligned to a real element or a complex part */
    gw_dtype dtype;
    gw_device device; /* GW_DEVICE_CPU or GW_DEVICE_CUDA */
    bool swapped;     /* the byte order is not this machine's */
    int ndim;
    int64_t shape[GW_MAX_AXES];
    int64_t strides[GW_MAX_AXES]; /* bytes; may be negative, and 0 in an input */
} gw_view;

/* A view of host memory in C order. For GPU memory, set its `device` afterwards. */
GW_API gw_view gw_view_dense(const void *data, gw_dtype dtype, int ndim, const int64_t *shape);

/* The number of elements of a valid view. */
GW_API int64_t gw_view_count(const gw_view *view);

/* Allocates an uninitialised array in C order. gw_view_free() releases it, given the same `data`
 * and `device`, and accepts a zeroed view. */
GW_API gw_status gw_view_allocate(gw_device device, gw_dtype dtype, int ndim, const int64_t *shape,
                                  gw_view *view);
GW_API void gw_view_free(gw_view *view);

/* Copies between arrays of one shape and any types, layouts and devices. A value stored in an
 * integer type is rounded half to even and saturated, and NaN becomes 0; every operation stores
 * its output by this rule. Complex values are never stored in a real type. */
GW_API gw_status gw_copy(gw_context *context, const gw_view *input, const gw_view *output,
                         const gw_call *call);

/* gw_copy() as C casts: a value stored in an integer type loses its fraction and wraps around. */
GW_API gw_status gw_cast(gw_context *context, const gw_view *input, const gw_view *output,
                         const gw_call *call);

/* The axes an operation works along; the others are layers, each done on its own. A negative
 * index counts from the end. A count of 0 means the operation's default. */
typedef struct gw_axes {
    int count;
    int index[GW_MAX_AXES];
} gw_axes;

/* ---- Boundaries ---- */

/* What lies left of `a b c d`. Options hold one rule for each axis worked along; an entry left
 * at GW_BOUNDARY_DEFAULT follows the first, and the first follows the operation's default. */
typedef enum gw_boundary {
    GW_BOUNDARY_DEFAULT = 0,
    GW_BOUNDARY_CONSTANT,   /* fill fill */
    GW_BOUNDARY_CLAMP,      /* a a */
    GW_BOUNDARY_WRAP,       /* c d */
    GW_BOUNDARY_SYMMETRIC,  /* b a */
    GW_BOUNDARY_REFLECT101, /* c b */
    GW_BOUNDARY_FIXED       /* stencils only: the outer shell keeps its values */
} gw_boundary;

GW_API const char *gw_boundary_name(gw_boundary boundary);
GW_API gw_status gw_boundary_parse(const char *name, gw_boundary *boundary);

#ifdef __cplusplus
}
#endif

#endif
