/* SciPy's modes, each as a rule for taps and a limit for positions. */
#include "sample/sampler.h"

enum {
    SCIPY_PAD = 12
};

static const char *const NAMES[] = {NULL,      "constant", "grid-constant", "nearest",    "mirror",
                                    "reflect", "wrap",     "grid-wrap",     "grid-mirror"};

static const struct {
    gw_boundary rule;
    gw_limit limit;
} MODES[] = {[GW_MODE_CONSTANT] = {GW_BOUNDARY_REFLECT101, GW_LIMIT_FILL},
             [GW_MODE_GRID_CONSTANT] = {GW_BOUNDARY_CONSTANT, GW_LIMIT_NONE},
             [GW_MODE_NEAREST] = {GW_BOUNDARY_CLAMP, GW_LIMIT_NONE},
             [GW_MODE_MIRROR] = {GW_BOUNDARY_REFLECT101, GW_LIMIT_MIRROR},
             [GW_MODE_REFLECT] = {GW_BOUNDARY_SYMMETRIC, GW_LIMIT_MIRROR},
             [GW_MODE_WRAP] = {GW_BOUNDARY_REFLECT101, GW_LIMIT_WRAP},
             [GW_MODE_GRID_WRAP] = {GW_BOUNDARY_WRAP, GW_LIMIT_NONE}};

gw_status gw_sample_mode_parse(const char *name, gw_sample_mode *mode) {
    int index;
    GW_REQUIRE(mode);
    GW_TRY(gw_name_find("mode", name, NAMES, GW_COUNT_OF(NAMES), &index));
    *mode = index < GW_COUNT_OF(MODES) ? (gw_sample_mode)index : GW_MODE_REFLECT;
    return GW_OK;
}

gw_status gw_mode_resolve(const gw_sample_options *options, int dims, gw_sampling *work) {
    const gw_sample_mode mode = options->mode;
    if (mode == GW_MODE_NONE)
        return GW_OK;
    if ((unsigned)mode >= GW_COUNT_OF(MODES))
        return GW_FAIL(GW_ERROR_VALUE, "mode is %d; use one of gw_sample_mode", (int)mode);
    for (int i = 0; i < GW_MAX_SPATIAL_AXES; i++)
        if (options->boundary[i] && options->boundary[i] != GW_BOUNDARY_CONSTANT)
            return GW_FAIL(GW_ERROR_VALUE, "mode is %s and boundary is %s; give only one",
                           NAMES[mode], gw_boundary_name(options->boundary[i]));
    const bool no_ties = MODES[mode].limit == GW_LIMIT_MIRROR && work->filter.taps > 1;
    for (int axis = 3 - dims; axis <= GW_X; axis++) {
        work->border.rule[axis] = MODES[mode].rule;
        work->limit[axis] = no_ties ? GW_LIMIT_NONE : MODES[mode].limit;
    }
    work->mode = mode;
    work->pad = gw_boundary_period(MODES[mode].rule, 1) ? 0 : SCIPY_PAD;
    return GW_OK;
}
