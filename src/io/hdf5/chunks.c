/* Packing and unpacking a dataset's chunks on several threads. libhdf5 would do it on one, so it is
 * left only to fetch and store their bytes, for one thread at a time. */
#include "io/feed.h"
#include "io/hdf5/codec.h"
#include "io/hdf5/filters.h"

#include <libdeflate.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

enum {
    MOST_THREADS = 32,
    EXTRA_BYTES = 64 << 20,   /* of buffers, beyond the first thread's */
    THREAD_BYTES = 256 << 10, /* of work, to be worth a thread */
    EVICT_BYTES = 8 << 20,    /* unpacked into a mapped array between evictions */
    LEVEL = 1                 /* measurements are noisy, so higher ones save little */
};

/* What the threads share. The mutex guards the library, and all that follows it here. */
typedef struct chunk_job {
    const gw_hdf5_chunks *chunks;
    gw_view view; /* the box */
    gw_box box;
    hid_t type;                         /* of a read */
    const gw_mapping *mapping;          /* of a read */
    const gw_watch *watch;              /* of a write */
    int64_t across[GW_MAX_AXES], count; /* chunks that the box touches */
    size_t chunk_bytes, room;           /* which is each buffer's */

    pthread_mutex_t mutex;
    pthread_cond_t stored;
    int64_t next, finished;
    gw_status status;
    char message[512];
} chunk_job;

typedef struct worker {
    chunk_job *job;
    pthread_t thread;
    bool is_caller;
    gw_context *context;
    struct libdeflate_compressor *deflater;
    struct libdeflate_decompressor *inflater;
    uint8_t *data, *spare;
    size_t bytes; /* of `data` */
} worker;

/* A chunk's share of the box. */
typedef struct share {
    hsize_t corner[GW_MAX_AXES]; /* the chunk's, in the dataset */
    gw_box in_dataset, in_chunk;
    gw_view cells; /* in the box */
} share;

bool gw_hdf5_knows_filter(int filter) {
    return filter == H5Z_FILTER_DEFLATE || filter == H5Z_FILTER_SHUFFLE ||
           filter == H5Z_FILTER_FLETCHER32 || filter == GW_HDF5_LZF;
}

static share find_share(const chunk_job *job, int64_t index) {
    share part = {.cells = job->view};
    for (int axis = job->view.ndim - 1; axis >= 0; index /= job->across[axis--]) {
        const int64_t size = job->chunks->shape[axis], start = job->box.start[axis];
        const int64_t corner = (start / size + index % job->across[axis]) * size;
        const int64_t first = gw_max(corner, start);
        part.corner[axis] = corner;
        part.in_dataset.start[axis] = first;
        part.in_chunk.start[axis] = first - corner;
        part.cells.shape[axis] = gw_min(corner + size, start + job->view.shape[axis]) - first;
        part.cells.data = (char *)part.cells.data + (first - start) * part.cells.strides[axis];
    }
    return part;
}

/* The worker's data, as an array of this shape. */
static gw_view held_array(const worker *self, const int64_t *shape) {
    const gw_block *block = &self->job->chunks->block;
    gw_view view = gw_view_dense(self->data, block->dtype, self->job->view.ndim, shape);
    view.swapped = block->swapped;
    return view;
}

static void take_spare(worker *self) {
    uint8_t *used = self->data;
    self->data = self->spare;
    self->spare = used;
}

/* ---- Reading ---- */

/* Gives a chunk that was never written as just its share, of the fill value, and with 0 bytes. */
static gw_status fetch(worker *self, const share *part, uint32_t *skipped) {
    const chunk_job *job = self->job;
    gw_hdf5 *h5 = job->chunks->h5;
    const hid_t dataset = job->chunks->dataset;
    hsize_t bytes = 0;
    if (h5->H5Dget_chunk_storage_size(dataset, part->corner, &bytes) < 0)
        bytes = 0;
    self->bytes = bytes;
    h5->cause[0] = '\0';
    if (bytes == 0) {
        const gw_view filled = held_array(self, part->cells.shape);
        return gw_hdf5_read_box(h5, dataset, job->type, part->in_dataset.start, &filled);
    }
    if (bytes > job->room)
        return GW_BAD_FILE("is damaged: a chunk of %zu bytes is stored in %llu", job->chunk_bytes,
                           (unsigned long long)bytes);
    return h5->GW_HDF5_READ_CHUNK(dataset, H5P_DEFAULT, part->corner, skipped, self->data) < 0
               ? gw_hdf5_failure(h5)
               : GW_OK;
}

static bool undo_filter(worker *self, int filter) {
    const chunk_job *job = self->job;
    if (filter == H5Z_FILTER_FLETCHER32)
        return gw_fletcher32_strip(self->data, &self->bytes);
    take_spare(self);
    if (filter == GW_HDF5_LZF)
        return gw_lzf_unpack(self->spare, &self->bytes, self->data, job->room);
    if (filter == H5Z_FILTER_DEFLATE)
        return libdeflate_zlib_decompress(self->inflater, self->spare, self->bytes, self->data,
                                          job->room, &self->bytes) == LIBDEFLATE_SUCCESS;
    gw_unshuffle(self->spare, self->bytes, gw_dtype_size(job->view.dtype), self->data);
    return true;
}

static gw_status read_chunk(worker *self, int64_t index) {
    chunk_job *job = self->job;
    const gw_hdf5_chunks *chunks = job->chunks;
    const share part = find_share(job, index);
    uint32_t skipped = 0; /* a bit for each filter that would not have helped this chunk */
    pthread_mutex_lock(&job->mutex);
    const gw_status status = fetch(self, &part, &skipped);
    pthread_mutex_unlock(&job->mutex);
    GW_TRY(status);
    gw_view from = held_array(self, part.cells.shape);
    if (self->bytes > 0) {
        bool sound = true;
        for (int i = chunks->filter_count - 1; i >= 0 && sound; i--)
            sound = skipped >> i & 1 || undo_filter(self, chunks->filters[i]);
        if (!sound || self->bytes != job->chunk_bytes)
            return GW_BAD_FILE("is damaged: the chunk at %s does not unpack",
                               gw_shape_text(from.ndim, part.in_dataset.start).text);
        from = held_array(self, chunks->shape);
        from = gw_box_within(&part.in_chunk, &from, part.cells.shape);
    }
    if (index % gw_divide_up(EVICT_BYTES, (int64_t)job->chunk_bytes) == 0)
        gw_mapping_evict(job->mapping);
    return gw_copy(self->context, &from, &part.cells, NULL);
}

/* ---- Writing ---- */

/* Chunks are stored in their order, so that the file does not depend on the threads. */
static gw_status write_chunk(worker *self, int64_t index) {
    chunk_job *job = self->job;
    gw_hdf5 *h5 = job->chunks->h5;
    const share part = find_share(job, index);
    const gw_view whole = held_array(self, job->chunks->shape);
    const gw_view to = gw_box_within(&part.in_chunk, &whole, part.cells.shape);
    if (self->is_caller)
        GW_TRY(gw_watch_ask(job->watch, (double)index / (double)job->count));
    if (gw_view_count(&to) < gw_view_count(&whole))
        memset(self->data, 0, job->chunk_bytes);
    GW_TRY(gw_copy(self->context, &part.cells, &to, NULL));
    gw_shuffle(self->data, job->chunk_bytes, gw_dtype_size(to.dtype), self->spare);
    const size_t bytes = libdeflate_zlib_compress(self->deflater, self->spare, job->chunk_bytes,
                                                  self->data, job->room);
    pthread_mutex_lock(&job->mutex);
    while (job->finished < index && job->status == GW_OK)
        pthread_cond_wait(&job->stored, &job->mutex);
    const bool stored =
        job->status != GW_OK || h5->H5Dwrite_chunk(job->chunks->dataset, H5P_DEFAULT, 0,
                                                   part.corner, bytes, self->data) >= 0;
    job->finished += stored;
    pthread_cond_broadcast(&job->stored);
    pthread_mutex_unlock(&job->mutex);
    return stored ? GW_OK : GW_BAD_FILE("libhdf5 could not store a chunk");
}

/* ---- Threads ---- */

static gw_status equip(worker *self) {
    const chunk_job *job = self->job;
    GW_TRY(gw_io_context(&self->context));
    GW_TRY(gw_io_allocate(1, job->room, &self->data));
    GW_TRY(gw_io_allocate(1, job->room, &self->spare));
    if (job->watch)
        self->deflater = libdeflate_alloc_compressor(LEVEL);
    else
        self->inflater = libdeflate_alloc_decompressor();
    return self->deflater || self->inflater ? GW_OK : GW_FAIL(GW_ERROR_MEMORY, "out of memory");
}

/* Reports how the last step went, and returns the next chunk or -1. */
static int64_t take_chunk(chunk_job *job, gw_status last) {
    pthread_mutex_lock(&job->mutex);
    if (last != GW_OK && job->status == GW_OK) {
        job->status = last;
        (void)snprintf(job->message, sizeof job->message, "%s", gw_last_error());
        pthread_cond_broadcast(&job->stored);
    }
    const int64_t index = job->status == GW_OK && job->next < job->count ? job->next++ : -1;
    pthread_mutex_unlock(&job->mutex);
    return index;
}

static void *work(void *data) {
    worker *self = data;
    chunk_job *job = self->job;
    pthread_mutex_lock(&job->mutex);
    gw_hdf5_silence(job->chunks->h5);
    pthread_mutex_unlock(&job->mutex);
    gw_status status = equip(self);
    for (int64_t index; (index = take_chunk(job, status)) >= 0;)
        status = (job->watch ? write_chunk : read_chunk)(self, index);
    libdeflate_free_compressor(self->deflater);
    libdeflate_free_decompressor(self->inflater);
    free(self->data);
    free(self->spare);
    gw_context_destroy(self->context);
    return NULL;
}

static gw_status run(chunk_job *job) {
    const gw_hdf5_chunks *chunks = job->chunks;
    job->count = 1;
    job->chunk_bytes = gw_dtype_size(chunks->block.dtype);
    for (int axis = 0; axis < job->view.ndim; axis++) {
        const int64_t size = chunks->shape[axis];
        job->across[axis] = gw_divide_up(job->box.start[axis] % size + job->view.shape[axis], size);
        job->count *= job->across[axis];
        job->chunk_bytes *= size;
    }
    job->room = job->chunk_bytes + job->chunk_bytes / 8 + 1024; /* noise grows when it is packed */
    const int64_t bytes = (int64_t)job->chunk_bytes;
    const int64_t worthwhile = job->count / gw_divide_up(THREAD_BYTES, bytes);
    const int64_t threads = gw_min(gw_min(chunks->threads, MOST_THREADS),
                                   gw_min(worthwhile, 1 + EXTRA_BYTES / (2 * bytes)));
    worker workers[MOST_THREADS] = {{.job = job, .is_caller = true}};
    int started = 1;
    for (; started < threads; started++) {
        workers[started].job = job;
        if (pthread_create(&workers[started].thread, NULL, work, &workers[started]) != 0)
            break;
    }
    work(workers);
    while (--started > 0)
        pthread_join(workers[started].thread, NULL);
    pthread_mutex_destroy(&job->mutex);
    pthread_cond_destroy(&job->stored);
    return job->status == GW_OK ? GW_OK : GW_FAIL(job->status, "%s", job->message);
}

gw_status gw_hdf5_read_chunks(const gw_hdf5_chunks *chunks, hid_t type, const gw_image *image) {
    return run(&(chunk_job){.chunks = chunks,
                            .view = image->view,
                            .box = image->metadata->box,
                            .type = type,
                            .mapping = &image->metadata->mapping,
                            .mutex = PTHREAD_MUTEX_INITIALIZER,
                            .stored = PTHREAD_COND_INITIALIZER});
}

gw_status gw_hdf5_write_chunks(const gw_hdf5_chunks *chunks, const gw_view *view,
                               const gw_watch *watch) {
    return run(&(chunk_job){.chunks = chunks,
                            .view = *view,
                            .watch = watch,
                            .mutex = PTHREAD_MUTEX_INITIALIZER,
                            .stored = PTHREAD_COND_INITIALIZER});
}
