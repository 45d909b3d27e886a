#include "convolve/cuda/operands.h"

#include "convolve/cuda/bank.h"

static void swap_sizes(int64_t values[3], int a, int b) {
    const int64_t held = values[a];
    values[a] = values[b];
    values[b] = held;
}

static void swap_rules(gw_border *border, int a, int b) {
    const gw_boundary held = border->rule[a];
    border->rule[a] = border->rule[b];
    border->rule[b] = held;
}

void gw_operands_swap_axes(gw_operands *operands, int a, int b) {
    gw_stack *stacks[] = {&operands->arrays.input, &operands->arrays.output, &operands->arrays.mask,
                          &operands->arrays.observed, &operands->sums};
    for (int i = 0; i < GW_COUNT_OF(stacks); i++)
        gw_stack_swap_axes(stacks[i], a, b);
    gw_padding_swap_axes(&operands->padding, a, b);
}

/* The kernel has a size of 1 along one of the two axes, so its taps keep their order. */
void gw_correlation_swap_axes(gw_correlation *problem, int a, int b) {
    swap_sizes(problem->input_size, a, b);
    swap_sizes(problem->output_size, a, b);
    swap_sizes(problem->kernel_size, a, b);
    swap_sizes(problem->origin, a, b);
    swap_rules(&problem->border, a, b);
    const double *held = problem->factors[a];
    problem->factors[a] = problem->factors[b];
    problem->factors[b] = held;
}

void gw_operands_set_extent(gw_operands *operands, const gw_correlation *problem) {
    for (int axis = 0; axis < 3; axis++) {
        operands->padding.origin[axis] = problem->origin[axis];
        operands->padding.reach[axis] = problem->output_size[axis] + problem->kernel_size[axis] - 1;
    }
}

gw_status gw_table_allocate(int64_t count, double **values) {
    *values = calloc((size_t)gw_max(count, 1), sizeof **values);
    if (!*values)
        return GW_FAIL(GW_ERROR_MEMORY, "out of memory for a table of %lld numbers",
                       (long long)count);
    return GW_OK;
}

gw_status gw_table_upload(const gw_job *job, gw_buffer *buffer, gw_dtype real, double *values,
                          int64_t count) {
    const int64_t bytes = gw_element_size(real);
    for (int64_t i = 0; i < count && real == GW_FLOAT32; i++)
        gw_store_double((char *)values + i * sizeof(float), GW_FLOAT32, false, values[i]);
    GW_TRY(gw_buffer_reserve(job, buffer, count, bytes));
    return gw_cuda_post(job, buffer->data, values, count * bytes);
}
