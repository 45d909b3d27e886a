/* The inside of a plan for the transposes. */
#ifndef GW_SAMPLE_ADJOINT_PLAN_H
#define GW_SAMPLE_ADJOINT_PLAN_H

#include "runtime/gradients.h"
#include "sample/adjoint.h"
#include "sample/resize.h"

struct gw_adjoint_plan {
    gw_sampler sampler;
    enum {
        GW_ADJOINT_POINTS,
        GW_ADJOINT_MATRICES,
        GW_ADJOINT_RESIZE
    } kind;
    gw_view operand, output; /* their shapes */
    gw_matrix_list matrices; /* their form, and the values if the sampler holds those of the host */
    gw_axis_scale scale[3];
    gw_axis_table table[3];
    /* Twins of a run's arrays, and the sums behind its gradients. */
    gw_buffer input_gradient, operand_gradient, sums, partials;
};

/* For checked arrays that are not empty, once the sampler holds any matrices. */
gw_status gw_adjoint_run_passes(gw_job *job, gw_adjoint_plan *plan,
                                const gw_adjoint_arrays *arrays);

#endif
