/* Reading or mapping a box of values that lie plainly in a file. */
#include "io/feed.h"
#include "io/format.h"

#include <stdlib.h>
#include <string.h>

enum {
    NEAR_BYTES = 4096,       /* a gap of up to this costs less to read than a call to skip */
    WINDOW_BYTES = 256 << 10 /* of runs that are read with their gaps */
};

gw_status gw_block_require(const gw_source *source, const gw_block *block, const gw_view *view) {
    return gw_source_require(source, block->offset, gw_view_count(view),
                             (int64_t)gw_dtype_size(block->dtype));
}

void gw_block_order(const gw_block *block, gw_box *box, gw_view *view) {
    const gw_box given = *box;
    const gw_view form = *view;
    for (int i = 0; block->permuted && i < form.ndim; i++) {
        box->whole[i] = given.whole[block->order[i]];
        box->start[i] = given.start[block->order[i]];
        view->shape[i] = form.shape[block->order[i]];
        view->strides[i] = form.strides[block->order[i]];
    }
}

/* `count` runs of `bytes`, `step` apart in the file. No byte is read twice, as going back in a
 * gzip stream starts it anew. */
static gw_status read_runs(gw_source *source, int64_t offset, int64_t step, int64_t count,
                           int64_t bytes, char *window, char *to) {
    const int64_t most = step - bytes <= NEAR_BYTES ? gw_max(WINDOW_BYTES / step, 1) : 1;
    for (int64_t done = 0; done < count; done += most) {
        const int64_t runs = gw_min(most, count - done);
        GW_TRY(gw_source_read(source, offset + done * step, runs > 1 ? window : to + done * bytes,
                              (runs - 1) * step + bytes));
        for (int64_t i = 0; runs > 1 && i < runs; i++)
            memcpy(to + (done + i) * bytes, window + i * step, bytes);
    }
    return GW_OK;
}

/* Fills a dense array of the block's type. The box is in the stored order. */
static gw_status read_box(gw_source *source, const gw_block *block, const gw_box *box,
                          const gw_view *to) {
    int64_t bytes = (int64_t)gw_dtype_size(to->dtype), step = bytes;
    int outer = to->ndim; /* the axes from this one on make a run */
    while (outer > 0 && bytes == step) {
        bytes *= to->shape[--outer];
        step *= box->whole[outer];
    }
    const int64_t runs = outer ? to->shape[outer - 1] : 1, size = (int64_t)gw_dtype_size(to->dtype);
    char *window;
    gw_status status = gw_io_allocate(runs > 1 ? WINDOW_BYTES : 1, 1, &window);
    for (int64_t cell = 0; status == GW_OK && cell < gw_view_count(to); cell += runs * bytes / size)
        status =
            read_runs(source, block->offset + gw_box_index(box, to->shape, to->ndim, cell) * size,
                      step, runs, bytes, window, (char *)to->data + cell * size);
    free(window);
    return status;
}

static gw_status read_slab(gw_source *source, const gw_block *block, const gw_box *box,
                           const gw_view *to) {
    if (block->dtype == to->dtype && !block->permuted) {
        GW_TRY(read_box(source, block, box, to));
        if (block->swapped)
            gw_values_swap(to->data, gw_view_count(to), to->dtype);
        return GW_OK;
    }
    gw_view stored;
    GW_TRY(gw_view_allocate(to->device, block->dtype, to->ndim, to->shape, &stored));
    stored.swapped = block->swapped;
    gw_status status = read_box(source, block, box, &stored);
    if (status == GW_OK)
        status = gw_io_copy(&stored, to);
    gw_view_free(&stored);
    return status;
}

gw_status gw_block_read_into(gw_reader *reader, const gw_block *block, gw_box box, gw_view view) {
    const gw_mapping *mapping = &reader->image.metadata->mapping;
    gw_block_order(block, &box, &view);
    if (!mapping->start || view.ndim == 0)
        return read_slab(&reader->source, block, &box, &view);
    /* An array that is mapped may exceed the memory, so it is filled a slab at a time. */
    const int64_t length = view.shape[0];
    const int64_t slice_bytes = gw_view_count(&view) / length * (int64_t)gw_dtype_size(view.dtype);
    const int64_t most = gw_max((int64_t)reader->options.map_bytes / slice_bytes, 1);
    for (int64_t done = 0; done < length; done += most) {
        gw_view slab = view;
        slab.data = (char *)view.data + done * view.strides[0];
        slab.shape[0] = gw_min(most, length - done);
        GW_TRY(read_slab(&reader->source, block, &box, &slab));
        box.start[0] += most;
        gw_mapping_evict(mapping);
    }
    return GW_OK;
}

gw_status gw_block_read(gw_reader *reader, const gw_block *block) {
    return gw_block_read_into(reader, block, reader->image.metadata->box, reader->image.view);
}

gw_status gw_block_map(gw_reader *reader, const gw_block *block) {
    gw_view *view = &reader->image.view;
    gw_metadata *metadata = reader->image.metadata;
    int64_t step = (int64_t)gw_dtype_size(block->dtype), first = block->offset, span = step;
    for (int i = view->ndim - 1; i >= 0; i--) {
        const int axis = block->permuted ? block->order[i] : i;
        view->strides[axis] = step;
        first += metadata->box.start[axis] * step;
        span += (view->shape[axis] - 1) * step;
        step *= metadata->box.whole[axis];
    }
    view->swapped = block->swapped;
    return gw_mapping_open(fileno(reader->source.stream), first, span, false, &metadata->mapping,
                           &view->data);
}

gw_status gw_block_pixels(gw_reader *reader) {
    return gw_block_read(reader, reader->state);
}

gw_status gw_block_locate(gw_reader *reader, const gw_block **block) {
    *block = reader->state;
    return GW_OK;
}
