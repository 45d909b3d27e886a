/* The numbers of the scheme: the options' checks, difference weights, the CFL limit on the step,
 * and the PML's profiles. */
#include "wave/simulation.h"

enum {
    USUAL_ORDER = 8,
    USUAL_LAYER = 20,
    MOST_LAYER = 10000,
    MOST_NODES = 1 << 30 /* along one axis, so that positions fit an int */
};

static const double CFL_SAFETY = 0.95; /* the share of the limit that a chosen step may reach */
static const double STEP_TOLERANCE = 1e-6;

static bool is_positive(double value) {
    return value > 0 && isfinite(value);
}

/* ---- Weights ---- */

/* The central first difference's weight at distance r, from the Taylor series. The second
 * difference's is 2 / r times this. */
static double first_weight(int radius, int r) {
    double weight = -1;
    for (int i = 1; i <= r; i++)
        weight *= -(double)(radius - i + 1) / (radius + i);
    return weight / r;
}

/* The sum of the second difference's absolute weights, which is its largest eigenvalue. */
static double weight_sum(int radius) {
    double sum = 0;
    for (int r = 1; r <= radius; r += 2)
        sum += 8 * first_weight(radius, r) / r;
    return sum;
}

static double rounded(const gw_wave_grid *grid, double value) {
    return grid->dtype == GW_FLOAT32 ? (float)value : value;
}

static void set_weights(gw_wave_simulation *wave, int axis) {
    gw_wave_grid *grid = &wave->grid;
    const double scale = wave->unit / wave->spacing[axis];
    double centre = 0;
    for (int r = 1; r <= wave->order / 2; r++) {
        const double weight = first_weight(wave->order / 2, r) * scale;
        grid->first[axis][r] = rounded(grid, weight);
        grid->second[axis][r] = rounded(grid, 2 * weight / r * scale);
        centre -= 2 * grid->second[axis][r];
    }
    /* Weights that summed to more than zero would make a uniform field grow. */
    grid->second[axis][0] = rounded(grid, centre);
    if (grid->second[axis][0] > centre)
        grid->second[axis][0] = nextafterf((float)centre, -INFINITY);
}

/* ---- Options ---- */

static gw_status set_layers(gw_wave_simulation *wave, int given, const gw_wave_options *options) {
    gw_wave_grid *grid = &wave->grid;
    const int axis = gw_wave_axis(grid->ndim, given);
    for (int side = 0; side < 2; side++) {
        const int64_t cells = options->absorb ? options->absorb[2 * given + side] : USUAL_LAYER;
        if (cells < 0 || cells > MOST_LAYER)
            return GW_FAIL(GW_ERROR_VALUE, "absorb is %lld along axis %d; use 0 to %d cells",
                           (long long)cells, given, MOST_LAYER);
        grid->layer[axis][side] = options->free_surface && !given && !side ? 0 : (int)cells;
        if (grid->layer[axis][side] == 0 && grid->model[axis] <= wave->order / 2)
            return GW_FAIL(GW_ERROR_VALUE,
                           "velocity has %d nodes along axis %d; with a pressure-free face, order "
                           "%d needs %d or more",
                           grid->model[axis], given, wave->order, wave->order / 2 + 1);
    }
    grid->size[axis] = grid->layer[axis][0] + grid->model[axis] + grid->layer[axis][1];
    return GW_OK;
}

static gw_status set_axis(gw_wave_simulation *wave, int given, int64_t nodes,
                          const gw_wave_options *options) {
    const int axis = gw_wave_axis(wave->grid.ndim, given);
    if (nodes < 1 || nodes > MOST_NODES)
        return GW_FAIL(GW_ERROR_VALUE, "velocity has %lld nodes along axis %d; use 1 to %d",
                       (long long)nodes, given, MOST_NODES);
    if (!is_positive(options->spacing[given]))
        return GW_FAIL(GW_ERROR_VALUE, "spacing is %g along axis %d; use a positive length",
                       options->spacing[given], given);
    if (!isfinite(options->origin[given]))
        return GW_FAIL(GW_ERROR_VALUE, "origin is %g along axis %d; use a finite position",
                       options->origin[given], given);
    wave->grid.model[axis] = (int)nodes;
    wave->spacing[axis] = options->spacing[given];
    wave->origin[axis] = options->origin[given] + 0.0; /* -0 hashes as 0 */
    wave->unit = fmin(wave->unit, wave->spacing[axis]);
    return set_layers(wave, given, options);
}

static gw_status check_options(const gw_view *velocity, const gw_wave_options *options) {
    if (velocity->ndim != 2 && velocity->ndim != 3)
        return GW_FAIL(GW_ERROR_VALUE, "velocity has shape %s; use (z, x) or (z, y, x)",
                       gw_shape_text(velocity->ndim, velocity->shape).text);
    if (options->order < 0 || options->order > GW_WAVE_MAX_ORDER || options->order % 2)
        return GW_FAIL(GW_ERROR_VALUE, "order is %d; use an even number from 2 to %d",
                       options->order, GW_WAVE_MAX_ORDER);
    if (!is_positive(options->dt))
        return GW_FAIL(GW_ERROR_VALUE, "dt is %g; use a positive time", options->dt);
    if (options->step != 0 && !is_positive(options->step))
        return GW_FAIL(GW_ERROR_VALUE, "step is %g; use a positive time", options->step);
    if (options->velocity_unit != 0 && !is_positive(options->velocity_unit))
        return GW_FAIL(GW_ERROR_VALUE, "velocity_unit is %g; use a positive speed",
                       options->velocity_unit);
    if (options->max_velocity != 0 && !is_positive(options->max_velocity))
        return GW_FAIL(GW_ERROR_VALUE, "max_velocity is %g; use a positive speed",
                       options->max_velocity);
    if (options->frequency != 0 && !is_positive(options->frequency))
        return GW_FAIL(GW_ERROR_VALUE, "frequency is %g; use a positive one, in Hz",
                       options->frequency);
    if (options->dtype && options->dtype != GW_FLOAT32 && options->dtype != GW_FLOAT64)
        return GW_FAIL(GW_ERROR_TYPE, "dtype is %s; use float32 or float64",
                       gw_dtype_name(options->dtype));
    return GW_OK;
}

gw_status gw_wave_configure(gw_wave_simulation *wave, const gw_view *velocity,
                            const gw_wave_options *options) {
    gw_wave_grid *grid = &wave->grid;
    GW_TRY(check_options(velocity, options));
    wave->order = options->order ? options->order : USUAL_ORDER;
    wave->correct = !options->uncorrected;
    wave->frequency = options->frequency;
    wave->dt = options->dt;
    wave->velocity_unit = options->velocity_unit ? options->velocity_unit : 1;
    wave->max_velocity = options->max_velocity;
    wave->unit = INFINITY;
    wave->group = grid->shots = 1;
    grid->dtype = options->dtype ? options->dtype : gw_dtype_result(velocity->dtype);
    grid->ndim = velocity->ndim;
    grid->reach = (int)gw_round_up(wave->order / 2, 2);
    grid->size[GW_Y] = grid->model[GW_Y] = 1;
    for (int given = 0; given < grid->ndim; given++)
        GW_TRY(set_axis(wave, given, velocity->shape[given], options));
    for (int given = 0; given < grid->ndim; given++)
        set_weights(wave, gw_wave_axis(grid->ndim, given));
    GW_TRY(gw_wave_configure_loss(wave, options));
    GW_TRY(gw_wave_configure_maps(wave, options));
    return gw_wave_share_out(wave);
}

/* ---- The step ---- */

/* The Courant-Friedrichs-Lewy limit: leapfrog is stable while (c step)^2 times the Laplacian's
 * largest eigenvalue is at most 4. */
static double cfl_limit(const gw_wave_simulation *wave, double speed) {
    double sum = 0;
    for (int axis = 0; axis < 3; axis++)
        if (gw_wave_has_axis(&wave->grid, axis))
            sum += pow(wave->unit / wave->spacing[axis], 2);
    return 2 * wave->unit / (speed * sqrt(weight_sum(wave->order / 2) * sum));
}

gw_status gw_wave_choose_step(gw_wave_simulation *wave, double step) {
    /* A model that was clipped to the limit may have been rounded up to float32 since. */
    if (wave->survey.most > gw_wave_fastest(wave) * (1 + FLT_EPSILON))
        return GW_FAIL(GW_ERROR_VALUE,
                       "velocity reaches %.9g m/s, above max_velocity, %.9g m/s; raise that, or "
                       "clip the model",
                       wave->survey.most, wave->max_velocity);
    double speed_up;
    GW_TRY(gw_wave_bound_loss(wave, &speed_up));
    const double speed = gw_wave_fastest(wave) * speed_up;
    const double limit = wave->step_limit = cfl_limit(wave, speed), dt = wave->dt;
    const double ratio = fmax(step ? round(dt / step) : ceil(dt / (CFL_SAFETY * limit)), 1);
    if (step > limit)
        return GW_FAIL(GW_ERROR_VALUE,
                       "step is %g s, above the stability limit of %g s at %g m/s; use a shorter "
                       "one, or leave it to be chosen",
                       step, limit, speed);
    if (step && fabs(ratio * step - dt) > STEP_TOLERANCE * dt)
        return GW_FAIL(GW_ERROR_VALUE, "step is %g s; it must divide dt, %g s, as %.9g does", step,
                       dt, dt / ceil(dt / step));
    if (ratio > GW_WAVE_MAX_STEPS)
        return GW_FAIL(GW_ERROR_VALUE,
                       "dt is %g s, or %.3g steps of %g s; a whole run may take %d. Check that "
                       "dt is in seconds and spacing in metres",
                       dt, ratio, dt / ratio, GW_WAVE_MAX_STEPS);
    wave->ratio = (int64_t)ratio;
    wave->step = dt / ratio;
    if (M_PI * wave->frequency * wave->step >= 1)
        return GW_FAIL(GW_ERROR_VALUE,
                       "frequency is %g Hz; steps of %g s carry only those below %g Hz. Check that "
                       "spacing is in metres and dt in seconds",
                       wave->frequency, wave->step, 1 / (M_PI * wave->step));
    gw_wave_set_rates(wave);
    return GW_OK;
}

double gw_wave_warp_cosine(const gw_wave_simulation *wave) {
    return wave->correct ? sqrt(1 - pow(M_PI * wave->frequency * wave->step, 2)) : 1;
}

/* ---- Absorbing layers ---- */

/* The recursion's a and b, the largest d for a design reflection, and alpha = pi f are those of the
 * convolutional PML of Komatitsch and Martin, Geophysics 72, SM155 (2007). The power, the design
 * reflection and the limits on alpha are this solver's own.
 *
 * The damping d grows as the fourth power of the depth x = 0..1 into a layer. The recursion uses
 * its slope, and a lower power leaves a kink there: the square reflects -65 dB, this -115 dB. The
 * shift alpha spares the lowest frequencies, which keeps long runs stable.
 *
 * The slopes make a layer of under 7 cells unstable, so thin layers go without them, and the floor
 * on alpha rises as a layer nears that. A single cell damps as the inner one of two would. */
void gw_wave_profile(const gw_wave_simulation *wave, int axis, int side, double frequency,
                     double *profile) {
    const gw_wave_slab *slab = &wave->grid.slab[axis][side];
    const int cells = wave->grid.layer[axis][side];
    const double power = 4, alpha_fall = 0.9;
    const double decades = fmin(0.4 * cells, 12); /* of the design reflection */
    /* Rates are per step. */
    const double crossing = gw_wave_fastest(wave) * wave->step / wave->spacing[axis];
    const double most_d = (power + 1) * crossing * decades * M_LN10 / (2 * cells);
    const double most_alpha =
        fmin(fmax(M_PI * frequency * wave->step, 64 * crossing / pow(cells, 3)), 0.5 * crossing);
    const double x_slope = cells < GW_WAVE_THINNEST_LAYER
                               ? 0
                               : (side ? 1 : -1) * wave->unit / (wave->spacing[axis] * cells);
    memset(profile, 0, sizeof *profile * GW_WAVE_PROFILES * slab->size);
    for (int i = 0; i < slab->size; i++) {
        const int from_face = gw_wave_from_face(&wave->grid, axis, side, slab->first + i);
        if (from_face < 0 || from_face >= cells)
            continue;
        const double x = (cells - from_face) / fmax(cells, 2);
        const double d = most_d * pow(x, power), d_slope = power * d / x * x_slope;
        const double rate = d + most_alpha * (1 - alpha_fall * x);
        const double rate_slope = d_slope - most_alpha * alpha_fall * x_slope;
        const double share = d / rate, share_slope = (d_slope - share * rate_slope) / rate;
        const double a = exp(-rate);
        profile[GW_WAVE_A * slab->size + i] = a;
        profile[GW_WAVE_B * slab->size + i] = share * expm1(-rate);
        profile[GW_WAVE_A_SLOPE * slab->size + i] = -rate_slope * a;
        profile[GW_WAVE_B_SLOPE * slab->size + i] =
            share_slope * expm1(-rate) - share * rate_slope * a;
    }
}
