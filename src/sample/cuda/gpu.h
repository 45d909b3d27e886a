/* The parts of the CUDA back end. */
#ifndef GW_SAMPLE_CUDA_GPU_H
#define GW_SAMPLE_CUDA_GPU_H

#include "sample/backend.h"

/* The limits of one layered array, the same on every GPU since compute capability 6.0. */
enum {
    GW_ARRAY_SIDE = 32768,
    GW_ARRAY_LAYERS = 2048
};

/* CUDA's objects for one array. */
typedef struct gw_array {
    void *array;
    unsigned long long linear, point, surface;
} gw_array;

struct gw_arrays {
    gw_device device;
    int64_t count;
    gw_buffer table; /* a copy of `each` on the GPU */
    gw_array each[];
};

GW_BEGIN_C

/* Arrays for float32 layers of the stack's size. Destroy them even after a failure. */
gw_status gw_arrays_create(const gw_job *job, const gw_stack *like, const gw_border *border,
                           gw_arrays **arrays);
void gw_arrays_destroy(gw_arrays *arrays);

/* Queues a copy of a stack on the GPU into the layers from `first` on. */
gw_status gw_arrays_write(const gw_job *job, const gw_arrays *arrays, int64_t first,
                          const gw_stack *values);

/* Queues the making of a table from a stack whose layers are matrices, or rows of offsets. */
gw_status gw_sample_load_matrices(const gw_job *job, const gw_stack *given, int dims,
                                  bool are_offsets, gw_matrix *table);

/* Queues gw_matrix_to_pixels() on such a table. */
gw_status gw_sample_matrices_to_pixels(const gw_job *job, const gw_stack *input,
                                       const gw_stack *output, int64_t count, gw_matrix *table);

/* The kernels. The first three serve only some work, and set `done` if they did. */
gw_status gw_sample_tiled(const gw_job *job, const gw_sampling *work, bool *done);
gw_status gw_sample_volume(const gw_job *job, const gw_sampling *work, bool *done);
gw_status gw_sample_grid(const gw_job *job, const gw_sampling *work, bool *done);
gw_status gw_sample_direct(const gw_job *job, const gw_sampling *work);
gw_status gw_sample_hardware(const gw_job *job, const gw_sampling *work);
gw_status gw_sample_mask(gw_job *job, const gw_sampling *work);
gw_status gw_sample_resize(gw_job *job, const gw_resizing *work);

GW_END_C

#endif
