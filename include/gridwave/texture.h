/* Layered textures: (layers, height, width) data copied to a device once and sampled many times,
 * by the rules of gridwave/sample.h.
 *
 * A texture serves one call, and one stream, at a time, and must be destroyed before its context.
 * A call whose arrays are on the texture's GPU only queues work, unless it brings a host matrix,
 * gain or offset for each layer: those are uploaded first. */
#ifndef GRIDWAVE_TEXTURE_H
#define GRIDWAVE_TEXTURE_H

#include "gridwave/sample.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef enum gw_precision {
    GW_PRECISION_DEFAULT = 0, /* exact */
    GW_PRECISION_EXACT,
    /* Nearest and linear only. The data is held as float32, on a GPU in CUDA layered arrays that
     * the texture units sample with weights of 8 fractional bits. The CPU rounds alike. */
    GW_PRECISION_HARDWARE
} gw_precision;

GW_API const char *gw_precision_name(gw_precision precision);
GW_API gw_status gw_precision_parse(const char *name, gw_precision *precision);

typedef struct gw_texture gw_texture;

typedef struct gw_texture_options {
    size_t size;
    gw_filter filter;
    gw_boundary boundary[GW_MAX_SPATIAL_AXES]; /* for y and x; default: clamp */
    double fill;
    gw_precision precision;
    /* Coordinates from 0 to 1 span a layer: x = u * width - 0.5. A matrix then works on such
     * coordinates, the output's as well as the texture's. */
    bool normalized;
} gw_texture_options;

/* The result is gain * value + offset, for a filled value too. Each is NULL for none, or a view of
 * one number or one per layer. A point whose layer is out of range takes only a single number. */
typedef struct gw_texture_scaling {
    size_t size;
    const gw_view *gain;
    const gw_view *offset;
} gw_texture_scaling;

/* Copies `layers`, of shape (layers, height, width), or (height, width) for a texture whose outputs
 * have no layer axis. The texture lies on their GPU, or where the context says for host data.
 * Returns when the copy is done. */
GW_API gw_status gw_texture_create(gw_context *context, const gw_view *layers,
                                   const gw_texture_options *options, const gw_call *call,
                                   gw_texture **texture);
GW_API void gw_texture_destroy(gw_texture *texture);

GW_API gw_device gw_texture_device(const gw_texture *texture);

/* Replaces one layer by a (height, width) array, converted to the texture's type. */
GW_API gw_status gw_texture_replace(gw_texture *texture, int64_t layer, const gw_view *values,
                                    const gw_call *call);

/* `coords` has shape (2, points...). If `layer` is NULL, every layer is sampled and `output` has
 * shape (layers, points...). Otherwise `layer` holds integers that broadcast to (points...), the
 * shape of `output`, and pick each point's layer; one out of range gives `fill`. */
GW_API gw_status gw_texture_sample(gw_texture *texture, const gw_view *coords, const gw_view *layer,
                                   const gw_view *output, const gw_texture_scaling *scaling,
                                   const gw_call *call);

/* The shape of that output. Only the shape of `coords`, and whether `layer` is NULL, count. */
GW_API gw_status gw_texture_sample_shape(const gw_texture *texture, const gw_view *coords,
                                         const gw_view *layer, int *ndim,
                                         int64_t shape[GW_MAX_AXES]);

/* gw_warp() of every layer. `output` has shape (layers, any height, any width). A matrix on the
 * texture's GPU is not read back; the first such call may allocate a table. */
GW_API gw_status gw_texture_warp(gw_texture *texture, const gw_view *matrix, const gw_view *output,
                                 const gw_texture_scaling *scaling, const gw_call *call);

#ifdef __cplusplus
}
#endif

#endif
