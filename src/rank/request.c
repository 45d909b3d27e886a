/* Checking a rank filter's arguments, and laying its window along the axes of a stack. */
#include "rank/plan.h"

#include <stdlib.h>

/* Of a box's side, so that iterations cannot overflow its reach. */
static const int64_t LONGEST_SIDE = (int64_t)1 << 40;

/* Of the box around a window that is ranked, so that a tile's cells are numbered in 32 bits. */
static const double MOST_RANKED_CELLS = 0x1p27;

/* A window in the order of the caller's axes. */
typedef struct given_window {
    gw_axes axes;
    int64_t size[GW_MAX_SPATIAL_AXES], anchor[GW_MAX_SPATIAL_AXES];
} given_window;

static gw_status resolve_shape(const gw_view *like, const gw_window *window, const gw_axes *axes,
                               given_window *given) {
    const gw_view *cells = window->cells;
    const bool one_size = !cells && window->ndim == 0;
    if (cells)
        GW_TRY(gw_view_check("window", cells));
    const int usual = axes->count ? axes->count : (int)gw_clamp(like->ndim, 1, 2);
    const int ndim = cells ? cells->ndim : one_size ? usual : window->ndim;
    if (ndim < 1 || ndim > GW_MAX_SPATIAL_AXES)
        return GW_FAIL(GW_ERROR_VALUE, "window has %d axes; it must have 1, 2 or 3", ndim);
    if (ndim > like->ndim)
        return GW_FAIL(GW_ERROR_VALUE,
                       "window has %d axes, but the input, of shape %s, has only %d", ndim,
                       gw_shape_text(like->ndim, like->shape).text, like->ndim);
    if (axes->count != 0 && axes->count != ndim)
        return GW_FAIL(GW_ERROR_VALUE,
                       "axes names %d, but window has %d; give one for each of them", axes->count,
                       ndim);
    for (int i = 0; i < ndim; i++)
        given->size[i] = cells ? cells->shape[i] : window->size[one_size ? 0 : i];
    for (int i = 0; i < ndim; i++)
        if (given->size[i] < 1 || given->size[i] > LONGEST_SIDE)
            return GW_FAIL(GW_ERROR_VALUE, "window is %s, of size %s; a side must be 1 to 2^40",
                           given->size[i] < 1 ? "empty" : "too long",
                           gw_shape_text(ndim, given->size).text);
    return gw_axes_resolve(axes, like->ndim, ndim, &given->axes);
}

static gw_status resolve_anchor(const gw_rank_options *options, given_window *given) {
    const int ndim = given->axes.count;
    if (options->anchor_count != 0 && options->anchor_count != ndim)
        return GW_FAIL(GW_ERROR_VALUE, "anchor has %d indices; give one for each of %d axes",
                       options->anchor_count, ndim);
    for (int i = 0; i < ndim; i++) {
        given->anchor[i] = options->anchor_count ? options->anchor[i] : given->size[i] / 2;
        if (given->anchor[i] < 0 || given->anchor[i] >= given->size[i])
            return GW_FAIL(GW_ERROR_VALUE, "anchor is %s; it must be an index into the window's %s",
                           gw_shape_text(ndim, options->anchor).text,
                           gw_shape_text(ndim, given->size).text);
    }
    return GW_OK;
}

static gw_status read_cells(gw_context *context, const gw_view *view, const gw_call *call,
                            uint8_t **cells) {
    const int64_t count = gw_view_count(view);
    double *values;
    bool has_nan = false;
    GW_TRY(gw_view_read_doubles(context, "window", view, call, &values));
    *cells = malloc(count);
    for (int64_t i = 0; *cells && i < count; i++) {
        (*cells)[i] = values[i] != 0;
        has_nan |= isnan(values[i]) != 0;
    }
    free(values);
    if (!*cells)
        return GW_FAIL(GW_ERROR_MEMORY, "out of memory for the window");
    return has_nan ? GW_FAIL(GW_ERROR_VALUE, "window holds nan; use 0 for a cell that is left out")
                   : GW_OK;
}

/* The axes that the window spans, in the array's order. Tiles want two axes, and the last among
 * them unless it is as short as a pixel's colours, so others make up the number. */
static gw_axes choose_frame(const gw_view *like, const given_window *given) {
    unsigned chosen = 0;
    gw_axes frame = {0};
    for (int i = 0; i < given->axes.count; i++)
        if (given->size[i] > 1)
            chosen |= 1U << given->axes.index[i];
    bool fastest = true;
    for (int axis = like->ndim - 1; axis >= 0; axis--) {
        if (like->shape[axis] <= GW_MOST_COLOURS && !(chosen >> axis & 1))
            continue;
        if (__builtin_popcount(chosen) < (fastest ? 3 : 2))
            chosen |= 1U << axis;
        fastest = false;
    }
    chosen = chosen ? chosen : 1U << given->axes.index[0];
    for (int axis = 0; axis < like->ndim; axis++)
        if (chosen >> axis & 1)
            frame.index[frame.count++] = axis;
    return frame;
}

static void place_window(const given_window *given, const gw_border *border,
                         gw_rank_request *request) {
    const gw_axes *frame = &request->frame;
    gw_footprint *window = &request->window;
    *window = (gw_footprint){.size = {1, 1, 1}, .cells = request->cells};
    request->border =
        (gw_border){{GW_BOUNDARY_CLAMP, GW_BOUNDARY_CLAMP, GW_BOUNDARY_CLAMP}, border->fill};
    int64_t stride = 1;
    for (int i = given->axes.count - 1; i >= 0; i--) {
        for (int nth = 0; nth < frame->count; nth++) {
            const int place = 3 - frame->count + nth;
            if (frame->index[nth] != given->axes.index[i])
                continue;
            window->size[place] = given->size[i];
            window->origin[place] = -given->anchor[i];
            window->stride[place] = stride;
            request->border.rule[place] = border->rule[3 - given->axes.count + i];
        }
        stride *= request->cells ? given->size[i] : 0;
    }
    gw_footprint_trim(window);
}

static void raise_cells(const given_window *given, const double *offsets, int64_t volume,
                        gw_rank_request *request) {
    const gw_axes *frame = &request->frame;
    const gw_dtype dtype = request->like.dtype;
    gw_raised_cell *next = request->raised;
    for (int64_t cell = 0; cell < volume; cell++) {
        if (!request->cells[cell])
            continue;
        int64_t rest = cell;
        for (int i = given->axes.count - 1; i >= 0; rest /= given->size[i--])
            for (int nth = 0, place = 3 - frame->count; nth < frame->count; nth++, place++)
                if (frame->index[nth] == given->axes.index[i])
                    next->at[place] = (int32_t)(rest % given->size[i] - given->anchor[i] -
                                                request->window.origin[place]);
        request->first_offset = next == request->raised ? offsets[cell] : request->first_offset;
        next++->bits = gw_dtype_is_float(dtype)
                           ? gw_rank_bits(gw_element_from_double(offsets[cell], dtype), dtype)
                           : gw_rank_wrapped(offsets[cell]);
    }
}

static gw_status read_offsets(gw_context *context, const gw_view *offsets, const gw_view *cells,
                              const given_window *given, const gw_call *call,
                              gw_rank_request *request) {
    const gw_dtype dtype = request->like.dtype;
    double *values;
    GW_TRY(gw_view_check_shape("offsets", offsets, cells->ndim, cells->shape));
    if (gw_dtype_is_float(dtype) && gw_element_size(dtype) == 2)
        return GW_FAIL(GW_ERROR_TYPE, "input is %s; with offsets, convert it to float32",
                       gw_dtype_name(dtype));
    if ((double)gw_view_count(cells) > MOST_RANKED_CELLS)
        return GW_FAIL(GW_ERROR_VALUE, "window spans %s; with offsets it takes up to 2^27 cells",
                       gw_shape_text(cells->ndim, cells->shape).text);
    GW_TRY(gw_view_read_doubles(context, "offsets", offsets, call, &values));
    request->raised = calloc(request->window.count, sizeof *request->raised);
    if (request->raised)
        raise_cells(given, values, gw_view_count(cells), request);
    free(values);
    return request->raised ? GW_OK : GW_FAIL(GW_ERROR_MEMORY, "out of memory for the offsets");
}

static gw_status resolve_rank(int64_t n, gw_rank_request *request) {
    const int64_t count = request->window.count, *size = request->window.size;
    const bool nth = request->kind == GW_RANK_NTH;
    if (nth && request->omits)
        return GW_FAIL(GW_ERROR_VALUE, "nan is omit, which leaves a rank undefined; use propagate");
    if (nth && (n < -count || n >= count))
        return GW_FAIL(GW_ERROR_VALUE, "rank is %lld; a window of %lld cells allows %lld to %lld",
                       (long long)n, (long long)count, (long long)-count, (long long)count - 1);
    request->rank = !nth ? count / 2 : n < 0 ? n + count : n;
    if (request->rank > 0 && request->rank < count - 1 &&
        (double)size[GW_Z] * (double)size[GW_Y] * (double)size[GW_X] > MOST_RANKED_CELLS)
        return GW_FAIL(GW_ERROR_VALUE, "window spans %s; a median or rank takes up to 2^27 cells",
                       gw_shape_text(request->frame.count, size + 3 - request->frame.count).text);
    request->iterations = 1;
    request->greatest = nth && n == -1;
    return GW_OK;
}

gw_status gw_rank_resolve(gw_context *context, const gw_view *like, gw_rank_kind kind,
                          const gw_window *window, int64_t n, const gw_rank_options *options,
                          const gw_call *call, gw_rank_request *request) {
    given_window given = {0};
    gw_border border;
    GW_REQUIRE(context);
    GW_REQUIRE(window);
    GW_TRY(gw_view_check_form("input", like));
    if ((unsigned)kind > GW_RANK_TOP_HAT)
        return GW_FAIL(GW_ERROR_VALUE, "kind is %d; use a gw_rank_kind", (int)kind);
    *request = (gw_rank_request){.like = *like,
                                 .dtype = options->dtype ? options->dtype : like->dtype,
                                 .kind = kind,
                                 .iterations = n,
                                 .omits = options->omit_nan};
    GW_TRY(gw_dtype_check_real("dtype", request->dtype));
    GW_TRY(resolve_shape(like, window, &options->axes, &given));
    GW_TRY(resolve_anchor(options, &given));
    GW_TRY(gw_border_resolve(options->boundary, given.axes.count, GW_BOUNDARY_CLAMP, options->fill,
                             &border));
    if (window->cells)
        GW_TRY(read_cells(context, window->cells, call, &request->cells));
    request->frame = choose_frame(like, &given);
    place_window(&given, &border, request);
    if (request->window.count == 0)
        return GW_FAIL(GW_ERROR_VALUE, "window is empty: its %s cells are all 0; set at least one",
                       gw_shape_text(given.axes.count, given.size).text);
    if (options->offsets && (kind != GW_RANK_NTH || (n != 0 && n != -1) || !window->cells))
        return GW_FAIL(GW_ERROR_VALUE,
                       "offsets is given; it needs a window of cells, and rank 0 or -1");
    if (options->offsets)
        GW_TRY(read_offsets(context, options->offsets, window->cells, &given, call, request));
    if (kind <= GW_RANK_NTH)
        return resolve_rank(n, request);
    if (n < 0 || n > GW_RANK_MAX_ITERATIONS)
        return GW_FAIL(GW_ERROR_VALUE, "iterations is %lld; it must be from 0 to %d", (long long)n,
                       GW_RANK_MAX_ITERATIONS);
    return GW_OK;
}
