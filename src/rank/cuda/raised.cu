/* Extremes over windows that are not flat. A thread forms a few outputs, one below the other, and
 * reads their windows through the L1 cache, whose rate bounds it. Only threads whose windows cross
 * the border apply its rules. */
#include "rank/cuda/gpu.cuh"

enum {
    ROWS = 4 /* of a thread, which share each cell's look-up */
};

struct raising {
    gw_rank_frame frame;
    const gw_raised_cell *cells;
    int count;
    double first_offset;
    gw_dtype dtype;
};

template <typename Cell>
GW_RARELY Cell read_anywhere(const gw_rank_frame &frame, const char *layer, int64_t z, int64_t y,
                             int64_t x) {
    return gw_rank_read<Cell>(frame, gw_rank_column(frame, layer, z, x), y);
}

template <typename Cell>
GW_DEVICE Cell swapped_if(bool swapped, Cell bits) {
    return swapped ? (Cell)(gw_swap64(bits) >> (64 - 8 * sizeof(Cell))) : bits;
}

template <typename Cell>
GW_DEVICE Cell raised_key(const gw_rank_keys &keys, Cell value, Cell offset) {
    if (sizeof(Cell) < 4 || !keys.is_float)
        return GW_RANK_INTEGER_KEY(Cell, keys, (Cell)(value + offset));
    const Cell sum =
        (Cell)gw_rank_raised(value, offset, sizeof(Cell) == 4 ? GW_FLOAT32 : GW_FLOAT64);
    return GW_RANK_FLOAT_KEY(Cell, keys, sum);
}

template <typename Cell>
static __global__ void GW_BOUNDS(GW_RANK_THREADS, 3)
    raise_kernel(GW_PARAMETER raising all, int64_t first_layer) {
    const gw_rank_frame &frame = all.frame;
    const gw_stack &input = frame.input, &output = frame.output;
    gw_corner at = gw_block_corner(frame.tiling, first_layer);
    at.x += threadIdx.x & (frame.pitch - 1);
    at.y += (threadIdx.x >> frame.span_shift) * ROWS;
    if (at.x >= output.size[GW_X] || at.y >= output.size[GW_Y])
        return;
    const gw_corner from = {at.layer, at.z + frame.origin[GW_Z], at.y + frame.origin[GW_Y],
                            at.x + frame.origin[GW_X]};
    const int rows = (int)gw_min(ROWS, output.size[GW_Y] - at.y);
    const bool inside =
        gw_stack_covers(input, from, rows + frame.window[GW_Y] - 1, frame.window[GW_X]) &&
        from.z + frame.window[GW_Z] <= input.size[GW_Z];
    const char *layer = gw_layer_at(input, at.layer);
    const char *corner = layer + gw_stack_offset(&input, from.z, from.y, from.x);
    Cell least[ROWS], values[ROWS];
#pragma unroll
    for (Cell &key : least)
        key = (Cell)-1;
    for (int nth = all.count - 1; nth >= 0; nth--) {
        const gw_raised_cell cell = all.cells[nth];
        const char *under =
            corner + gw_stack_offset(&input, cell.at[GW_Z], cell.at[GW_Y], cell.at[GW_X]);
#pragma unroll
        for (int i = 0; i < ROWS; i++) {
            const int row = min(i, rows - 1);
            values[i] =
                inside ? __ldg((const Cell *)(under + row * input.stride[GW_Y]))
                       : read_anywhere<Cell>(frame, layer, from.z + cell.at[GW_Z],
                                             from.y + cell.at[GW_Y] + row, from.x + cell.at[GW_X]);
        }
#pragma unroll
        for (int i = 0; i < ROWS; i++) {
            values[i] = swapped_if(input.swapped, values[i]);
            const Cell key = raised_key(frame.keys, values[i], (Cell)cell.bits);
            least[i] = (nth || frame.keys.is_float) && key < least[i] ? key : least[i];
        }
    }
    char *to = gw_cell_at(output, at);
#pragma unroll
    for (int i = 0; i < ROWS; i++) { /* `values` are those under the first cell */
        const Cell bits =
            frame.keys.is_float
                ? GW_RANK_FLOAT_BITS(Cell, frame.keys, least[i])
                : (Cell)gw_rank_with_first(values[i], all.first_offset,
                                           GW_RANK_INTEGER_KEY(Cell, frame.keys, least[i]),
                                           all.count == 1, frame.keys.invert != 0, all.dtype);
        if (i < rows)
            *(Cell *)(to + i * output.stride[GW_Y]) = swapped_if(output.swapped, bits);
    }
}

void gw_rank_raise_prepare(gw_rank_pass *pass) {
    const int64_t most = pass->size[GW_Y] > ROWS ? GW_RANK_THREADS / 4 : GW_RANK_THREADS;
    const int64_t pitch = 1 << gw_shift_for(gw_min(pass->size[GW_X], most));
    pass->tile = {{1, GW_RANK_THREADS / pitch * ROWS, pitch}, pitch, 0, 0, 0};
}

gw_status gw_rank_raise(const gw_job *job, const gw_rank_pass *pass, const gw_stack *input,
                        const gw_stack *output) {
    const raising all = {gw_rank_frame_of(pass, 1, input, output),
                         (const gw_raised_cell *)pass->table.data, (int)pass->window.count,
                         pass->first_offset, pass->dtype};
    return gw_rank_with_cell(pass->dtype, [&](auto cell) {
        return gw_launch_layers(job, "extreme with offsets", raise_kernel<decltype(cell)>,
                                all.frame.tiling, input->layers, GW_RANK_THREADS, 0, all);
    });
}
