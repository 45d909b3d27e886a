/* The rank filters' GPU back end: the choice of kernel, and sums and differences. */
#include "rank/cuda/gpu.cuh"

enum {
    SUBTRACTED_ROWS = 4 /* by each thread */
};

gw_rank_frame gw_rank_frame_of(const gw_rank_pass *pass, int lanes, const gw_stack *input,
                               const gw_stack *output) {
    const gw_rank_tile *tile = &pass->tile;
    const int64_t step[] = {tile->size[GW_Z], lanes * tile->size[GW_Y], tile->size[GW_X]};
    gw_rank_frame frame = {};
    frame.input = *input;
    frame.output = *output;
    frame.tiling = gw_tiling_make(output->size, step);
    frame.keys = pass->keys;
    const bool narrow = gw_rank_lanes(pass->dtype) == 2;
    const uint64_t all = UINT64_MAX >> (64 - 8 * gw_element_size(pass->dtype));
    frame.key_mask = (GW_RANK_INTEGER_KEY(uint64_t, pass->keys, 0) & all) * (narrow ? 0x10001 : 1);
    frame.magnitude = pass->keys.is_float ? all >> 1 : 0;
    frame.output_order = !output->swapped ? 0x3210 : narrow ? 0x2301 : 0x0123;
    /* As the input would hold it. */
    frame.fill = input->swapped ? gw_swap64(pass->fill) >> (64 - 8 * gw_element_size(pass->dtype))
                                : pass->fill;
    for (int axis = 0; axis < 3; axis++) {
        frame.rule[axis] = pass->border.rule[axis];
        frame.origin[axis] = pass->window.origin[axis];
        frame.size[axis] = (int)tile->size[axis];
        frame.window[axis] = (int)pass->window.size[axis];
    }
    frame.pitch = (int)tile->pitch;
    frame.rows = (int)tile->rows;
    frame.planes = (int)tile->planes;
    frame.span_shift = gw_shift_for(gw_min(tile->pitch, GW_RANK_THREADS));
    frame.rank = (int)pass->rank;
    frame.merges = pass->merges;
    frame.omits = pass->omits;
    frame.signal = input->size[GW_Z] * input->size[GW_Y] == 1 && tile->planes * tile->rows == 1 &&
                   frame.origin[GW_Z] == 0 && frame.origin[GW_Y] == 0;
    return frame;
}

static gw_status prepare(const gw_job *job, gw_rank_pass *pass) {
    if (pass->raised)
        gw_rank_raise_prepare(pass);
    else if (pass->boxed)
        gw_rank_box_prepare(pass);
    else if (!gw_rank_network_prepare(job, pass))
        return gw_rank_radix_prepare(job, pass);
    return GW_OK;
}

static gw_status run(gw_job *job, const gw_rank_pass *pass, const gw_stack *input,
                     const gw_stack *output, gw_buffer *) {
    if (gw_rank_suits_patches(job, pass, input, output))
        return gw_rank_patches(job, pass, input, output);
    return (pass->raised                        ? gw_rank_raise
            : pass->boxed                       ? gw_rank_box
            : pass->folds.count                 ? gw_rank_fold
            : pass->route <= GW_RANK_BY_SORTING ? gw_rank_network_run
                                                : gw_rank_radix_run)(job, pass, input, output);
}

template <gw_dtype DTYPE>
static __global__ void GW_BOUNDS(GW_RANK_THREADS, 4)
    subtract_kernel(GW_PARAMETER gw_stack input, GW_PARAMETER gw_stack output,
                    GW_PARAMETER gw_tiling tiling, gw_rank_update update, int64_t first_layer) {
    gw_corner at = gw_block_corner(tiling, first_layer);
    at.x += threadIdx.x;
    if (at.x >= output.size[GW_X])
        return;
    const char *from = gw_cell_at(input, at);
    char *to = gw_cell_at(output, at);
    const int rows = (int)gw_min(SUBTRACTED_ROWS, output.size[GW_Y] - at.y);
    gw_element a[SUBTRACTED_ROWS], b[SUBTRACTED_ROWS];
#pragma unroll
    for (int i = 0; i < SUBTRACTED_ROWS; i++) {
        a[i] = gw_element_read(from + min(i, rows - 1) * input.stride[GW_Y], DTYPE, input.swapped);
        b[i] = gw_element_read(to + min(i, rows - 1) * output.stride[GW_Y], DTYPE, output.swapped);
    }
#pragma unroll
    for (int i = 0; i < SUBTRACTED_ROWS; i++)
        if (i < rows)
            gw_element_write(to + i * output.stride[GW_Y], DTYPE, output.swapped,
                             gw_rank_updated(update, a[i], b[i], DTYPE));
}

static gw_status accumulate(gw_job *job, gw_rank_update update, const gw_stack *input,
                            const gw_stack *output) {
    const int64_t step[] = {1, SUBTRACTED_ROWS, GW_RANK_THREADS};
    const gw_tiling tiling = gw_tiling_make(output->size, step);
    auto kernel = subtract_kernel<GW_BOOL>;
#define CHOOSE(type, ...) kernel = input->dtype == type ? subtract_kernel<type> : kernel;
    GW_TYPE_TABLE(CHOOSE)
#undef CHOOSE
    return gw_launch_layers(job, "sum or difference", kernel, tiling, input->layers,
                            GW_RANK_THREADS, 0, *input, *output, tiling, update);
}

const gw_rank_backend gw_rank_cuda = {gw_rank_fold_limits, prepare, run, accumulate};
