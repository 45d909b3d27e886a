/* Converts one tile at a time: rows where both stacks run along x, else squares that the tile
 * loader transposes. */
#include "cpu/convert.h"

#include "cpu/parallel.h"
#include "cpu/partition.h"
#include "rules/truncate.h"

enum {
    ROWS_BYTES = 8 << 10, /* of a tile of rows, which stays in the L1 cache */
    SQUARE_BYTES =
        64 << 10, /* of a transposed one, whose rows and columns are several lines long */
    SQUARE_WIDTH = 128,
    SHORT_ROW = 8,       /* cells; shorter rows are taken as the colours of a pixel */
    TASK_CELLS = 1 << 17 /* about 30 us */
};

typedef struct conversion {
    gw_stack input, output;
    const gw_tile_kernels *tiles; /* NULL for integers whose low bits would be lost on the way */
    bool copies;                  /* rows of the same bytes */
    gw_partition partition;
} conversion;

static void convert_rows(const conversion *work, const char *from, char *to, const gw_box *box) {
    const gw_stack *input = &work->input, *output = &work->output;
    const int64_t left = box->origin[GW_X], width = box->size[GW_X];
    for (int64_t y = box->origin[GW_Y]; y < box->origin[GW_Y] + box->size[GW_Y]; y++) {
        if (work->copies)
            memcpy(to + gw_stack_offset(output, 0, y, left),
                   from + gw_stack_offset(input, 0, y, left), width * input->stride[GW_X]);
        for (int64_t x = left; x < left + width && !work->copies; x++) {
            const gw_element element = gw_element_read(from + gw_stack_offset(input, 0, y, x),
                                                       input->dtype, input->swapped);
            gw_element_write(to + gw_stack_offset(output, 0, y, x), output->dtype, output->swapped,
                             output->nudge > 0
                                 ? gw_element_cast(element, input->dtype, output->dtype)
                                 : gw_element_convert(element, input->dtype, output->dtype));
        }
    }
}

static void convert_task(void *data, int64_t task, int worker) {
    const conversion *work = data;
    const gw_partition *partition = &work->partition;
    _Alignas(GW_LINE_BYTES) char tile[SQUARE_BYTES];
    (void)worker;
    for (int64_t i = task * partition->per_task; i < gw_partition_end(partition, task); i++) {
        gw_box box = {.row_pitch = partition->tile[GW_X]};
        const int64_t layer = gw_partition_tile(partition, i, &box);
        const char *from = gw_stack_layer(&work->input, layer);
        char *to = gw_stack_layer(&work->output, layer);
        if (work->tiles && !work->copies) {
            work->tiles->load_box(&work->input, from, &(gw_border){0}, &box, tile);
            work->tiles->store_box(&work->output, to, &box, tile);
        } else {
            convert_rows(work, from, to, &box);
        }
    }
    gw_store_fence();
}

/* Between equal types only the size matters, and these keep every bit on their way. */
static void choose_types(conversion *work, gw_isa isa) {
    gw_stack *input = &work->input, *output = &work->output;
    const gw_traits from = gw_traits_of(input->dtype), to = gw_traits_of(output->dtype);
    if (input->dtype == output->dtype) {
        input->dtype = output->dtype = from.bytes == 1   ? GW_UINT8
                                       : from.bytes == 2 ? GW_UINT16
                                       : from.bytes == 4 ? GW_FLOAT32
                                                         : GW_FLOAT64;
        work->copies = input->swapped == output->swapped && input->stride[GW_X] == from.bytes &&
                       output->stride[GW_X] == from.bytes;
    } else if (output->nudge > 0
                   ? input->dtype == GW_UINT32 || (from.bytes == 8 && !from.fraction_bits)
                   : from.bytes + to.bytes == 16 && !from.fraction_bits && !to.fraction_bits) {
        return;
    }
    work->tiles = GW_REAL_TABLE(isa, gw_traits_of(input->dtype).real, gw_tiles);
}

static void choose_tiles(conversion *work) {
    const int64_t *size = work->input.size;
    const int item = gw_element_size(gw_traits_of(work->input.dtype).real);
    const int64_t line = GW_LINE_BYTES / item;
    const bool colours = size[GW_Y] < SHORT_ROW;
    const bool transposes = gw_stack_fast_axis(&work->input) != GW_X && !colours;
    const int64_t cells = (transposes ? SQUARE_BYTES : ROWS_BYTES) / item;
    const int64_t widest = colours ? cells / size[GW_Y] / line * line : cells;
    const int64_t width = gw_min(size[GW_X], transposes ? SQUARE_WIDTH : widest);
    work->partition =
        (gw_partition){.run = 1, .layers = 1, .tile = {1, cells / width, width}, .aligns = true};
    gw_partition_cut(&work->partition, &work->output, TASK_CELLS);
}

gw_status gw_cpu_convert(gw_job *job, const gw_stack *input, const gw_stack *output) {
    conversion work = {.input = *input, .output = *output};
    if (input->size[GW_X] < SHORT_ROW && input->size[GW_Y] > input->size[GW_X]) {
        gw_stack_swap_axes(&work.input, GW_Y, GW_X);
        gw_stack_swap_axes(&work.output, GW_Y, GW_X);
    }
    choose_types(&work, job->isa);
    choose_tiles(&work);
    return gw_parallel_for(job, work.partition.tasks, convert_task, &work);
}
