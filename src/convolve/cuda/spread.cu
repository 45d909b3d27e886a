/* Marks the outputs whose box covers a non-finite input, after an FFT that saw it as 0. The box is
 * grown one axis at a time through maps of a byte for each cell. A thread walks a stretch of one
 * line and remembers how far back the last mark lay, so the cost does not depend on the kernel's
 * size. For clean data every block ends at once. */
#include "convolve/cuda/fft.h"
#include "convolve/cuda/rounds.cuh"

enum {
    THREADS = 256,
    LEAST_STRETCH = 32
};

struct sweep {
    gw_stack from, to;
    int axis;
    int64_t taps;
    gw_tiling stretches;
    bool first, last; /* from the input; to the output */
};

GW_DEVICE char *line_at(const gw_stack &stack, const gw_corner &corner, int axis) {
    return gw_layer_at(stack, corner.layer) + gw_stack_offset(&stack, axis == GW_Z ? 0 : corner.z,
                                                              axis == GW_Y ? 0 : corner.y,
                                                              axis == GW_X ? 0 : corner.x);
}

static __global__ void __launch_bounds__(THREADS)
    spread_kernel(GW_PARAMETER sweep sweep, GW_PARAMETER gw_operands operands, int64_t count) {
    if (!gw_flag_is_up(operands))
        return;
    const int axis = sweep.axis;
    const gw_stack &mask = operands.arrays.mask;
    const bool masked = sweep.first && operands.weighting.masked;
    for (int64_t item = blockIdx.x * THREADS + threadIdx.x; item < count;
         item += gridDim.x * THREADS) {
        const gw_corner corner = gw_tiling_corner(sweep.stretches, item);
        const char *from = line_at(sweep.from, corner, axis);
        const char *masks = masked ? line_at(mask, corner, axis) : NULL;
        char *to = line_at(sweep.to, corner, axis);
        const int64_t start = axis == GW_Z ? corner.z : axis == GW_Y ? corner.y : corner.x;
        const int64_t end = gw_min(start + sweep.stretches.step[axis], sweep.to.size[axis]);
        int64_t marked = -1;
        for (int64_t at = start; at < end + sweep.taps - 1; at++) {
            const int64_t i = gw_padded_index(operands.arrays.input, operands.padding, axis, at),
                          output = at - (sweep.taps - 1);
            bool not_finite = !isfinite(operands.padding.border.fill);
            if (i != GW_OUTSIDE) {
                const char *cell = from + i * sweep.from.stride[axis];
                not_finite =
                    sweep.first ? !isfinite(gw_load<double>(sweep.from, cell)) : *cell != 0;
                not_finite = not_finite &&
                             (!masked || gw_load<double>(mask, masks + i * mask.stride[axis]) != 0);
            }
            marked = not_finite ? at : marked;
            if (output >= start && !sweep.last)
                to[output * sweep.to.stride[axis]] = marked >= output;
            else if (output >= start && marked >= output)
                gw_store(sweep.to, to + output * sweep.to.stride[axis], (float)NAN);
        }
    }
}

/* Sets out the sweeps, with their maps one after another in `workspace`, and returns their number.
 */
static int design(const gw_correlation *problem, int64_t layers, char *workspace, sweep sweeps[3],
                  int64_t *bytes) {
    int64_t size[3] = {problem->input_size[0], problem->input_size[1], problem->input_size[2]};
    int count = 0;
    *bytes = 0;
    for (int axis = GW_X; axis >= 0; axis--) {
        const int64_t taps = problem->kernel_size[axis];
        if (taps == 1)
            continue;
        sweep *next = &sweeps[count++];
        if (count > 1) {
            next[-1].to = next->from =
                gw_stack_dense(workspace ? workspace + *bytes : NULL, GW_BOOL, layers, size);
            next[-1].last = false;
            *bytes += (int64_t)gw_cell_count(layers, size);
        }
        int64_t step[3] = {1, 1, 1};
        step[axis] = gw_max(taps / 2, LEAST_STRETCH);
        size[axis] = problem->output_size[axis];
        next->axis = axis;
        next->taps = taps;
        next->stretches = gw_tiling_make(size, step);
        next->first = count == 1;
        next->last = true;
    }
    return count;
}

int64_t gw_spread_bytes(const gw_correlation *problem) {
    sweep sweeps[3];
    int64_t bytes;
    design(problem, problem->layers, NULL, sweeps, &bytes);
    return bytes;
}

gw_status gw_spread(const gw_job *job, const gw_correlation *problem, const gw_operands *operands,
                    void *workspace) {
    sweep sweeps[3];
    int64_t bytes;
    const int64_t layers = operands->arrays.input.layers;
    const int count = design(problem, layers, (char *)workspace, sweeps, &bytes);
    sweeps[0].from = operands->arrays.input;
    sweeps[count - 1].to = operands->arrays.output;
    for (int i = 0; i < count; i++) {
        const int64_t items = layers * gw_tiling_count(&sweeps[i].stretches);
        GW_TRY(gw_launch(job, "NaN spread", spread_kernel,
                         gw_grid_for(job, gw_divide_up(items, THREADS), true), THREADS, 0,
                         sweeps[i], *operands, items));
    }
    return GW_OK;
}
