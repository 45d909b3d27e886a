#include "cpu/partition.h"

#include <stdlib.h>

static bool interleaves(const gw_stack *stack) {
    const int64_t step = llabs(gw_stack_layer_step(stack));
    return step > 0 && step < llabs(stack->stride[gw_stack_fast_axis(stack)]);
}

gw_partition gw_partition_layers(const gw_stack *input, const gw_stack *output) {
    gw_partition partition = {.run = gw_stack_layer_run(input, output), .layers = 1};
    if (interleaves(input) || interleaves(output))
        partition.layers = gw_even_part(partition.run, GW_MOST_TILE_LAYERS);
    return partition;
}

void gw_partition_cut(gw_partition *partition, const gw_stack *output, int64_t task_cells) {
    const int item = gw_element_size(output->dtype);
    const bool streams = gw_stack_is_large(output) && output->stride[GW_X] == item;
    if (partition->aligns && streams && output->size[GW_X] > 2 * partition->tile[GW_X])
        partition->phase = (int64_t)((uintptr_t)output->data % GW_LINE_BYTES) / item;
    partition->groups = gw_divide_up(partition->run, partition->layers);
    partition->tiles = output->layers / partition->run * partition->groups;
    int64_t cells = partition->layers;
    for (int axis = GW_Z; axis <= GW_X; axis++) {
        const int64_t size = partition->size[axis] = output->size[axis];
        partition->count[axis] =
            gw_divide_up(size + (axis == GW_X ? partition->phase : 0), partition->tile[axis]);
        partition->tiles *= partition->count[axis];
        cells *= gw_min(size, partition->tile[axis]);
    }
    partition->per_task = gw_max(task_cells / gw_max(cells, 16), 1); /* a tile has its own cost */
    partition->tasks = gw_divide_up(partition->tiles, partition->per_task);
}

int64_t gw_partition_tile(const gw_partition *partition, int64_t index, gw_box *box) {
    for (int axis = GW_X; axis >= GW_Z; axis--) {
        const int64_t start = index % partition->count[axis] * partition->tile[axis] -
                              (axis == GW_X ? partition->phase : 0);
        box->origin[axis] = gw_max(start, 0);
        box->size[axis] =
            gw_min(start + partition->tile[axis], partition->size[axis]) - box->origin[axis];
        index /= partition->count[axis];
    }
    const int64_t within = index % partition->groups * partition->layers;
    box->layers = (int)gw_min(partition->layers, partition->run - within);
    return index / partition->groups * partition->run + within;
}
