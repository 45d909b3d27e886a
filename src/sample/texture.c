/* Textures: a sampler that owns its input. */
#include "gridwave/texture.h"

#include "cuda/runtime.h"
#include "sample/cuda/gpu.h"
#include "sample/sampler.h"

#include <stdlib.h>

struct gw_texture {
    gw_sampler sampler;
    bool normalized;
    gw_arrays *arrays; /* the layers, if the texture units sample them */
    gw_view layers;    /* the layers otherwise, dense in sampler.input */
    gw_buffer gains, offsets;
};

static const char *const PRECISION_NAMES[] = {NULL, "exact", "hardware"};

const char *gw_precision_name(gw_precision precision) {
    return precision == GW_PRECISION_EXACT || precision == GW_PRECISION_HARDWARE
               ? PRECISION_NAMES[precision]
               : "unknown";
}

gw_status gw_precision_parse(const char *name, gw_precision *precision) {
    int index;
    GW_REQUIRE(precision);
    GW_TRY(gw_name_find("precision", name, PRECISION_NAMES, GW_COUNT_OF(PRECISION_NAMES), &index));
    *precision = (gw_precision)index;
    return GW_OK;
}

#if GW_CUDA
static gw_status write_arrays(gw_job *job, gw_texture *texture, int64_t first,
                              const gw_view *values) {
    gw_buffer buffer = {0};
    gw_view staged;
    gw_status status = gw_stage_input(job, values, &buffer, &staged);
    if (status == GW_OK) {
        const gw_axes axes = {2, {values->ndim - 2, values->ndim - 1}};
        const gw_stack stack = gw_stack_from_view(&staged, &axes);
        status = gw_arrays_write(job, texture->arrays, first, &stack);
    }
    gw_buffer_release(&buffer);
    return status;
}
#endif

/* Host data may be sampled on any stream next, so its upload is waited for. */
static gw_status write_plain(gw_job *job, const gw_view *values, const gw_view *target) {
    GW_TRY(gw_job_copy(job, values, target));
    const bool uploads = job->device.kind == GW_DEVICE_CUDA && values->device.kind == GW_DEVICE_CPU;
    return uploads ? gw_cuda_wait(job->call.stream) : GW_OK;
}

static gw_status store_layers(gw_job *job, gw_texture *texture, const gw_view *layers) {
    gw_sampler *sampler = &texture->sampler;
    gw_sampling *work = &sampler->work;
    const gw_dtype dtype = work->coarse ? GW_FLOAT32 : layers->dtype;
    texture->layers = gw_view_dense(NULL, dtype, layers->ndim, layers->shape);
    texture->layers.device = job->device;
    work->input = gw_stack_from_view(&texture->layers, &sampler->axes);
    for (int axis = GW_Y; axis <= GW_X && texture->normalized; axis++) {
        work->map.scale[axis] = (double)work->input.size[axis];
        work->map.shift[axis] = -0.5;
        work->map.scaled = true;
    }
    if (gw_view_count(layers) == 0)
        return GW_OK;
#if GW_CUDA
    /* Layers too large for an array stay in plain memory, and the weights are rounded in software.
     */
    if (work->coarse && job->device.kind == GW_DEVICE_CUDA &&
        gw_max(work->input.size[GW_Y], work->input.size[GW_X]) <= GW_ARRAY_SIDE) {
        GW_TRY(gw_arrays_create(job, &work->input, &work->border, &texture->arrays));
        work->arrays = texture->arrays;
        return write_arrays(job, texture, 0, layers);
    }
#endif
    GW_TRY(gw_buffer_reserve(job, &sampler->input, gw_view_count(layers), gw_element_size(dtype)));
    texture->layers.data = work->input.data = sampler->input.data;
    sampler->staged = texture->layers;
    sampler->prefilter.keeps = true;
    GW_TRY(gw_prefilter_prepare(job, &sampler->prefilter, &sampler->staged, &sampler->axes, work,
                                gw_dtype_result(dtype)));
    return write_plain(job, layers, &texture->layers);
}

static gw_status prepare(gw_texture *texture, gw_context *context, const gw_view *layers,
                         const gw_texture_options *options, const gw_call *call) {
    gw_texture_options full;
    gw_job job;
    GW_TRY(gw_options_read("options", options, &full, sizeof full));
    GW_TRY(gw_view_check("layers", layers));
    if (layers->ndim < 2 || layers->ndim > 3)
        return GW_FAIL(GW_ERROR_VALUE,
                       "layers has shape %s; it must be (layers, height, width) or (height, width)",
                       gw_shape_text(layers->ndim, layers->shape).text);
    if ((unsigned)full.precision > GW_PRECISION_HARDWARE)
        return GW_FAIL(GW_ERROR_VALUE, "precision is %d; use exact or hardware",
                       (int)full.precision);
    if (full.precision == GW_PRECISION_HARDWARE && full.filter > GW_FILTER_LINEAR)
        return GW_FAIL(GW_ERROR_VALUE, "filter is %s; hardware precision has nearest and linear",
                       gw_filter_name(full.filter));
    gw_sample_options shared = {.size = sizeof shared, .filter = full.filter, .fill = full.fill};
    memcpy(shared.boundary, full.boundary, sizeof shared.boundary);
    gw_sampler *sampler = &texture->sampler;
    GW_TRY(gw_sampler_init(sampler, context, layers, 2, &shared, GW_BOUNDARY_CLAMP));
    sampler->work.coarse = full.precision == GW_PRECISION_HARDWARE;
    texture->normalized = full.normalized;
    GW_TRY(gw_sampler_place(sampler, gw_view_count(layers), false));
    GW_TRY(gw_job_begin(&job, context, sampler->device, call));
    GW_TRY(gw_job_end(&job, store_layers(&job, texture, layers)));
    return gw_device_synchronize(sampler->device, call); /* it may be sampled on any stream */
}

gw_status gw_texture_create(gw_context *context, const gw_view *layers,
                            const gw_texture_options *options, const gw_call *call,
                            gw_texture **texture) {
    GW_REQUIRE(texture);
    *texture = calloc(1, sizeof **texture);
    if (!*texture)
        return GW_FAIL(GW_ERROR_MEMORY, "out of memory for a texture");
    const gw_status status = prepare(*texture, context, layers, options, call);
    if (status != GW_OK) {
        gw_texture_destroy(*texture);
        *texture = NULL;
    }
    return status;
}

void gw_texture_destroy(gw_texture *texture) {
    if (!texture)
        return;
#if GW_CUDA
    gw_arrays_destroy(texture->arrays);
#endif
    gw_sampler_release(&texture->sampler);
    gw_buffer_release(&texture->gains);
    gw_buffer_release(&texture->offsets);
    free(texture);
}

gw_device gw_texture_device(const gw_texture *texture) {
    return texture ? texture->sampler.device : (gw_device){0};
}

gw_status gw_texture_replace(gw_texture *texture, int64_t layer, const gw_view *values,
                             const gw_call *call) {
    gw_job job;
    GW_REQUIRE(texture);
    const gw_stack *input = &texture->sampler.work.input;
    GW_TRY(gw_view_check("values", values));
    GW_TRY(gw_view_check_shape("values", values, 2, &input->size[GW_Y]));
    if (layer < 0 || layer >= input->layers)
        return GW_FAIL(GW_ERROR_VALUE, "layer is %lld; the texture has layers 0 to %lld",
                       (long long)layer, (long long)input->layers - 1);
    if (gw_view_count(values) == 0)
        return GW_OK;
    GW_TRY(gw_job_begin(&job, texture->sampler.context, texture->sampler.device, call));
#if GW_CUDA
    if (texture->arrays)
        return gw_job_end(&job, write_arrays(&job, texture, layer, values));
#endif
    gw_view target = gw_view_dense(gw_stack_layer(input, layer), input->dtype, 2, values->shape);
    target.device = job.device;
    texture->sampler.prefilter.current = false;
    return gw_job_end(&job, write_plain(&job, values, &target));
}

static gw_status set_factor(gw_job *job, const char *name, const gw_view *view, int64_t layers,
                            gw_buffer *buffer, gw_factor *factor) {
    if (!view)
        return GW_OK;
    GW_TRY(gw_view_check(name, view));
    if (view->ndim > 1 || (gw_view_count(view) != 1 && gw_view_count(view) != layers))
        return GW_FAIL(GW_ERROR_VALUE,
                       "%s has shape %s; give one number, or one for each of %lld layers", name,
                       gw_shape_text(view->ndim, view->shape).text, (long long)layers);
    gw_view values = gw_view_dense(&factor->all, GW_FLOAT64, view->ndim, view->shape);
    if (gw_view_count(view) != 1) {
        GW_TRY(gw_buffer_reserve(job, buffer, layers, sizeof(double)));
        factor->each = values.data = buffer->data;
        values.device = job->device;
    }
    return gw_job_copy(job, view, &values);
}

static gw_status set_scaling(gw_job *job, gw_texture *texture, const gw_texture_scaling *scaling) {
    gw_sampling *work = &texture->sampler.work;
    gw_texture_scaling full;
    GW_TRY(gw_options_read("scaling", scaling, &full, sizeof full));
    work->scaled = full.gain || full.offset;
    work->gain = (gw_factor){.all = 1};
    work->offset = (gw_factor){.all = 0};
    GW_TRY(set_factor(job, "gain", full.gain, work->input.layers, &texture->gains, &work->gain));
    return set_factor(job, "offset", full.offset, work->input.layers, &texture->offsets,
                      &work->offset);
}

static gw_status check_not_empty(const gw_texture *texture, const gw_view *output) {
    const gw_view *like = &texture->sampler.like;
    if (gw_view_count(output) > 0 && gw_view_count(like) == 0)
        return GW_FAIL(GW_ERROR_VALUE, "the texture has shape %s, so there is nothing to sample",
                       gw_shape_text(like->ndim, like->shape).text);
    return GW_OK;
}

gw_status gw_texture_sample_shape(const gw_texture *texture, const gw_view *coords,
                                  const gw_view *layer, int *ndim, int64_t shape[GW_MAX_AXES]) {
    GW_REQUIRE(texture);
    return gw_points_shape(&texture->sampler.like, &texture->sampler.axes, coords, !layer, ndim,
                           shape);
}

gw_status gw_texture_sample(gw_texture *texture, const gw_view *coords, const gw_view *layer,
                            const gw_view *output, const gw_texture_scaling *scaling,
                            const gw_call *call) {
    gw_view shape, picks;
    gw_job job;
    GW_REQUIRE(texture);
    gw_sampler *sampler = &texture->sampler;
    GW_TRY(gw_view_check("coords", coords));
    GW_TRY(gw_texture_sample_shape(texture, coords, layer, &shape.ndim, shape.shape));
    GW_TRY(gw_view_check_output("output", output, shape.ndim, shape.shape));
    GW_TRY(gw_view_check_apart("output", output, coords));
    GW_TRY(check_not_empty(texture, output));
    if (layer) {
        GW_TRY(gw_view_broadcast("layer", layer, shape.ndim, shape.shape, &picks));
        GW_TRY(gw_view_check_apart("output", output, layer));
        if (gw_dtype_is_float(layer->dtype) || layer->dtype == GW_BOOL)
            return GW_FAIL(GW_ERROR_TYPE, "layer is %s; it must hold integers",
                           gw_dtype_name(layer->dtype));
    }
    GW_TRY(gw_job_begin(&job, sampler->context, sampler->device, call));
    gw_status status = set_scaling(&job, texture, scaling);
    if (status == GW_OK && gw_view_count(output) > 0)
        status = gw_sampler_points(&job, sampler, coords, layer ? &picks : NULL, output);
    return gw_job_end(&job, status);
}

#if GW_CUDA
static gw_status queue_matrices(const gw_job *job, gw_texture *texture, const gw_matrix_list *form,
                                const gw_view *matrix, const gw_view *output) {
    gw_sampler *sampler = &texture->sampler;
    GW_TRY(gw_view_check("matrix", matrix));
    GW_TRY(gw_sampler_queue_matrices(job, sampler, form, matrix, output));
    if (!texture->normalized)
        return GW_OK;
    const gw_stack made = gw_stack_from_view(output, &sampler->axes);
    return gw_sample_matrices_to_pixels(job, &sampler->work.input, &made,
                                        made.layers / sampler->work.matrices.layers_each,
                                        sampler->matrices.data);
}
#endif

static gw_status set_matrices(const gw_job *job, gw_texture *texture, const gw_view *matrix,
                              const gw_view *output, gw_matrix_list *list) {
    gw_sampler *sampler = &texture->sampler;
#if GW_CUDA
    if (matrix->device.kind == GW_DEVICE_CUDA && gw_device_equal(matrix->device, job->device) &&
        gw_view_count(output) > 0)
        return queue_matrices(job, texture, list, matrix, output);
#endif
    GW_TRY(gw_matrix_list_read(job->context, matrix, false, &job->call, list));
    const gw_stack made = gw_stack_from_view(output, &sampler->axes);
    for (int64_t i = 0; texture->normalized && i < gw_view_count(&list->leading); i++)
        gw_matrix_to_pixels(&list->matrix[i], sampler->work.input.size, made.size);
    return gw_sampler_set_matrices(job, sampler, list, output);
}

static gw_status warp(gw_job *job, gw_texture *texture, const gw_view *matrix,
                      const gw_view *output, gw_matrix_list *list) {
    gw_sampler *sampler = &texture->sampler;
    GW_TRY(gw_matrix_list_form(matrix, false, list));
    if (list->dims != 2)
        return GW_FAIL(GW_ERROR_VALUE,
                       "matrix has shape %s; for a texture it ends in (2, 3) or (3, 3)",
                       gw_shape_text(matrix->ndim, matrix->shape).text);
    GW_TRY(set_matrices(job, texture, matrix, output, list));
    return gw_view_count(output) > 0 ? gw_sampler_warp(job, sampler, output, NULL) : GW_OK;
}

gw_status gw_texture_warp(gw_texture *texture, const gw_view *matrix, const gw_view *output,
                          const gw_texture_scaling *scaling, const gw_call *call) {
    gw_job job;
    GW_REQUIRE(texture);
    GW_TRY(gw_sampler_check_grid(&texture->sampler, output));
    GW_TRY(gw_view_check_output("output", output, output->ndim, output->shape));
    GW_TRY(check_not_empty(texture, output));
    GW_TRY(gw_job_begin(&job, texture->sampler.context, texture->sampler.device, call));
    gw_matrix_list list = {0};
    gw_status status = set_scaling(&job, texture, scaling);
    if (status == GW_OK)
        status = warp(&job, texture, matrix, output, &list);
    gw_matrix_list_release(&list);
    return gw_job_end(&job, status);
}
