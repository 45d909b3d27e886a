#include "runtime/gradients.h"

gw_status gw_adjoint_arrays_read(const gw_adjoint_arrays *given, const char *operand,
                                 gw_adjoint_arrays *arrays) {
    GW_TRY(gw_options_read("arrays", given, arrays, sizeof *arrays));
    GW_TRY(gw_data_check_form("input", arrays->input));
    GW_TRY(gw_data_check("cotangent", arrays->cotangent));
    if (operand)
        return gw_view_check(operand, arrays->operand);
    if (arrays->operand || arrays->operand_gradient)
        return GW_FAIL(GW_ERROR_VALUE, "a resize has no operand; operand and operand_gradient "
                                       "must be NULL");
    return GW_OK;
}

static gw_status check_kind(const char *name, const gw_view *view, const char *of,
                            const gw_view *source) {
    if (gw_dtype_is_complex(view->dtype) == gw_dtype_is_complex(source->dtype))
        return GW_OK;
    return GW_FAIL(GW_ERROR_TYPE, "%s is %s but %s is %s; both must be complex, or neither", name,
                   gw_dtype_name(view->dtype), of, gw_dtype_name(source->dtype));
}

static gw_status check_gradient(const char *name, const gw_view *gradient, const char *of,
                                const gw_view *source, const gw_adjoint_arrays *arrays) {
    if (!gradient)
        return GW_OK;
    GW_TRY(gw_data_check_output(name, gradient, GW_DTYPE_DEFAULT, source->ndim, source->shape));
    GW_TRY(check_kind(name, gradient, of, source));
    if (!gw_dtype_is_float(gw_dtype_part(gradient->dtype)))
        return GW_FAIL(GW_ERROR_TYPE, "%s is %s; use a floating-point type", name,
                       gw_dtype_name(gradient->dtype));
    if (arrays->operand_gradient)
        GW_TRY(gw_view_check_apart(name, gradient, arrays->input));
    if (arrays->operand)
        GW_TRY(gw_view_check_apart(name, gradient, arrays->operand));
    return gw_view_check_apart(name, gradient, arrays->cotangent);
}

gw_status gw_adjoint_arrays_check(const gw_adjoint_arrays *arrays, const char *operand,
                                  const gw_view *like, const gw_view *output) {
    GW_TRY(arrays->operand_gradient
               ? gw_view_check_like("input", arrays->input, like)
               : gw_view_check_shape("input", arrays->input, like->ndim, like->shape));
    GW_TRY(gw_view_check_shape("cotangent", arrays->cotangent, output->ndim, output->shape));
    GW_TRY(check_kind("cotangent", arrays->cotangent, "input", like));
    GW_TRY(check_gradient("input_gradient", arrays->input_gradient, "input", like, arrays));
    GW_TRY(check_gradient("operand_gradient", arrays->operand_gradient, operand, arrays->operand,
                          arrays));
    if (!arrays->input_gradient || !arrays->operand_gradient)
        return GW_OK;
    return gw_view_check_apart("operand_gradient", arrays->operand_gradient,
                               arrays->input_gradient);
}

gw_status gw_adjoint_arrays_clear(gw_job *job, const gw_adjoint_arrays *arrays) {
    const gw_view *gradients[] = {arrays->input_gradient, arrays->operand_gradient};
    for (int i = 0; i < GW_COUNT_OF(gradients); i++)
        for (gw_part part = GW_REAL_PART; gradients[i] && part <= gw_last_part(gradients[i]);
             part++)
            GW_TRY(gw_clear_part(job, gradients[i], part));
    return GW_OK;
}
