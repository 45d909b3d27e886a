#include "io/feed.h"

enum {
    CHUNK_BYTES = 1 << 20 /* stays in the L2 cache between being gathered and being written */
};

static const gw_context_options ONE_THREAD = {
    .size = sizeof ONE_THREAD, .device = {GW_DEVICE_CPU, 0}, .threads = 1};

gw_status gw_io_context(gw_context **context) {
    return gw_context_create(&ONE_THREAD, context);
}

gw_status gw_io_copy(const gw_view *input, const gw_view *output) {
    gw_context *context;
    GW_TRY(gw_io_context(&context));
    const gw_status status = gw_copy(context, input, output, NULL);
    gw_context_destroy(context);
    return status;
}

gw_status gw_feed_open(const gw_sink *sink, const gw_view *view, int row_axes, gw_dtype dtype,
                       bool big_endian, gw_feed *feed) {
    *feed = (gw_feed){.watch = sink->watch, .view = *view};
    if (view->ndim == 0) {
        feed->view.ndim = 1;
        feed->view.shape[0] = 1;
    }
    const int ndim = feed->view.ndim;
    const int64_t *shape = feed->view.shape;
    feed->row_bytes = (int64_t)gw_dtype_size(dtype);
    feed->left = gw_view_count(view) * feed->row_bytes;
    if (feed->left == 0)
        return GW_OK;
    for (int axis = ndim - row_axes; axis < ndim; axis++)
        feed->row_bytes *= shape[axis];

    int64_t slice_bytes = feed->left / shape[0];
    while (slice_bytes > CHUNK_BYTES && feed->axis + 1 < ndim - row_axes)
        slice_bytes /= shape[++feed->axis];
    gw_view form = gw_view_dense(NULL, dtype, ndim - feed->axis, shape + feed->axis);
    if (row_axes < ndim)
        form.shape[0] = gw_min(form.shape[0], gw_max(CHUNK_BYTES / slice_bytes, 1));
    GW_TRY(gw_view_allocate(form.device, dtype, form.ndim, form.shape, &feed->chunk));
    feed->chunk.swapped = big_endian != GW_HOST_BIG_ENDIAN && gw_dtype_size(dtype) > 1;
    return gw_io_context(&feed->context);
}

void gw_feed_close(gw_feed *feed) {
    gw_view_free(&feed->chunk);
    gw_context_destroy(feed->context);
    feed->context = NULL;
}

static gw_status refill(gw_feed *feed) {
    const gw_view *view = &feed->view;
    gw_view from = *view, to = feed->chunk;
    const int64_t values_left = feed->left / (int64_t)gw_dtype_size(to.dtype);
    GW_TRY(gw_watch_ask(&feed->watch, 1 - (double)values_left / (double)gw_view_count(view)));
    to.shape[0] = gw_min(to.shape[0], view->shape[feed->axis] - feed->index[feed->axis]);
    from.ndim = to.ndim;
    for (int axis = 0; axis < to.ndim; axis++) {
        from.shape[axis] = to.shape[axis];
        from.strides[axis] = view->strides[feed->axis + axis];
    }
    for (int axis = 0; axis <= feed->axis; axis++)
        from.data = (char *)from.data + feed->index[axis] * view->strides[axis];
    GW_TRY(gw_copy(feed->context, &from, &to, NULL));

    feed->filled = to.shape[0] * to.strides[0];
    feed->taken = 0;
    feed->index[feed->axis] += to.shape[0];
    for (int axis = feed->axis; axis > 0 && feed->index[axis] == view->shape[axis]; axis--) {
        feed->index[axis] = 0;
        feed->index[axis - 1]++;
    }
    return GW_OK;
}

static gw_status take(gw_feed *feed, int64_t most, uint8_t **data, int64_t *bytes) {
    if (feed->taken == feed->filled)
        GW_TRY(refill(feed));
    *data = (uint8_t *)feed->chunk.data + feed->taken;
    *bytes = gw_min(most, feed->filled - feed->taken);
    feed->taken += *bytes;
    feed->left -= *bytes;
    return GW_OK;
}

gw_status gw_feed_chunk(gw_feed *feed, uint8_t **data, int64_t *bytes) {
    return take(feed, INT64_MAX, data, bytes);
}

gw_status gw_feed_row(gw_feed *feed, uint8_t **row) {
    int64_t bytes;
    return take(feed, feed->row_bytes, row, &bytes);
}
