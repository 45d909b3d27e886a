/* The transpose of a request's correlation. */
#include "convolve/cells.h"
#include "convolve/request.h"
#include "convolve/taps.h"

gw_correlation gw_request_transpose(const gw_convolve_request *request, gw_fold_axis fold[3]) {
    const gw_correlation *forward = &request->problem;
    gw_correlation back = *forward;
    back.input_dtype = forward->output_dtype;
    back.output_dtype = forward->real;
    back.border.fill = 0;
    back.bank.reversed = true;
    back.nudge = 0;
    back.skips_zeros = back.flushes = false;
    for (int axis = 0; axis < 3; axis++) {
        const gw_boundary rule = forward->border.rule[axis];
        const int64_t size = forward->input_size[axis], outputs = forward->output_size[axis];
        const int64_t reach = forward->kernel_size[axis] - 1, before = -forward->origin[axis];
        /* Margins are dropped under the constant rule, and a circulant's transpose is one too. */
        const bool circulant = rule == GW_BOUNDARY_WRAP && outputs == size;
        const bool folds = rule != GW_BOUNDARY_CONSTANT && !circulant;
        fold[axis] = (gw_fold_axis){.rule = rule,
                                    .size = size,
                                    .before = folds ? before : 0,
                                    .after = folds ? outputs + reach - before - size : 0};
        back.border.rule[axis] = circulant ? GW_BOUNDARY_WRAP : GW_BOUNDARY_CONSTANT;
        back.input_size[axis] = outputs;
        back.output_size[axis] = gw_fold_padded_size(&fold[axis]);
        back.origin[axis] = before - fold[axis].before - reach;
    }
    return back;
}

void gw_request_reverse_taps(gw_convolve_request *request) {
    const int64_t *size = request->problem.kernel_size;
    if (request->unread)
        return;
    const int64_t count = request->problem.taps ? gw_box_cells(size) : 0;
    double *factor = request->taps + count;
    gw_taps_reverse(request->taps, count);
    for (int axis = 0; axis < 3; factor += size[axis++])
        gw_taps_reverse(factor, size[axis]);
}
