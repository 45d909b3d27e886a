/* The scalar PSF of Gibson and Lanni (J. Opt. Soc. Am. A 9, 154, 1992), with the coverslip and the
 * immersion as designed. A ray at angle t in the immersion has s = index sin t, and the field at
 * radius r in the plane focused at z is
 *
 *     the integral of J0(k s r) exp(i k (depth sqrt(sample_index^2 - s^2) - z index cos t)) s ds.
 *
 * Its square is tabulated by radius and plane, and then summed over each pixel. */
#include "base/status.h"
#include "gridwave/psf.h"
#include "psf/kernel.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    NODES = 4,          /* of each panel of a quadrature */
    RADII_PER_RING = 12 /* in the finest detail of the intensity, wavelength / (2 na) */
};

/* Gauss-Legendre on 0..1 (Abramowitz and Stegun, table 25.4). */
static const double NODE[NODES] = {0.069431844202974, 0.330009478207572, 0.669990521792428,
                                   0.930568155797026};
static const double WEIGHT[NODES] = {0.173927422568727, 0.326072577431273, 0.326072577431273,
                                     0.173927422568727};

/* A wavelength outside these was given in another unit. */
static const double SHORTEST = 1e-9, LONGEST = 1e-3;

/* Terms of the sums: minutes of work, which only a spacing in another unit asks for. */
static const double MOST_TERMS = 1e11;

static const double DEPTHS_OF_FIELD = 8, RINGS = 16;

typedef struct model {
    gw_optics optics;
    int64_t size[3];
    double spacing[3];
    double k, widest;  /* the wavenumber, and the aperture's half angle */
    double critical;   /* the widest angle that enters the sample */
    double ring, step; /* the finest detail, and the table's spacing */
    int64_t rays, radii;
    /* s of each ray; its weighted wave as [ray][re, im][plane]; the intensity as [radius][plane];
     * and room for one radius's field. */
    double *s, *waves, *intensity, *sums;
} model;

static double node_of(int64_t i, int64_t count) {
    const int64_t panel = i / NODES;
    return ((double)panel + NODE[i % NODES]) * NODES / (double)count;
}

/* A ray's angle and weight. The path in the sample has a square root's kink at the critical angle,
 * so the rays on either side crowd towards that, as squares do. */
static double angle_of(const model *psf, int64_t ray, double *weight) {
    const int64_t count = psf->critical < psf->widest ? psf->rays / 2 : psf->rays;
    const double span = ray < count ? -psf->critical : psf->widest - psf->critical;
    const double u = node_of(ray < count ? ray : ray - count, count);
    *weight = WEIGHT[ray % NODES] * fabs(span) * u;
    return psf->critical + span * u * u;
}

/* The ray's wave, times its weight. Beyond the critical angle it is evanescent in the sample. */
static void wave_of(const model *psf, int64_t ray, double z, double *re, double *im) {
    const gw_optics *optics = &psf->optics;
    double weight;
    const double angle = angle_of(psf, ray, &weight);
    const double s = optics->index * sin(angle), axial = optics->index * cos(angle);
    const double squared = optics->sample_index * optics->sample_index - s * s;
    const double phase = psf->k * (optics->depth * sqrt(fmax(squared, 0)) - z * axial);
    const double size = weight * s * axial * exp(-psf->k * optics->depth * sqrt(fmax(-squared, 0)));
    *re = size * cos(phase);
    *im = size * sin(phase);
}

static double on_axis(const model *psf, double z) {
    double sum[2] = {0}, re, im;
    for (int64_t ray = 0; ray < psf->rays; ray++) {
        wave_of(psf, ray, z, &re, &im);
        sum[0] += re;
        sum[1] += im;
    }
    return sum[0] * sum[0] + sum[1] * sum[1];
}

/* Where the rays near the axis meet. */
static double paraxial_focus(const gw_optics *optics) {
    return optics->depth * optics->index / optics->sample_index;
}

static double depth_of_field(const gw_optics *optics) {
    return optics->wavelength * optics->index / (optics->na * optics->na);
}

/* How far the brightest plane may lie from the paraxial focus. */
static double focal_range(const gw_optics *optics) {
    return 4 * fabs(paraxial_focus(optics) - optics->depth);
}

/* Scans the range in eighths of the depth of field, then halves the step. */
static double best_focus(const model *psf) {
    double best = paraxial_focus(&psf->optics), most = on_axis(psf, best);
    double step = depth_of_field(&psf->optics) / 8;
    int64_t reach = (int64_t)ceil(focal_range(&psf->optics) / step);
    for (int round = 0; round < 24 && reach > 0; round++, reach = 1) {
        const double middle = best;
        for (int64_t i = -reach; i <= reach; i++) {
            const double z = middle + (double)i * step, found = on_axis(psf, z);
            best = found > most ? z : best;
            most = fmax(most, found);
        }
        step /= 2;
    }
    return best;
}

static void tabulate(model *psf) {
    const int64_t planes = psf->size[0], middle = planes / 2;
    const double focus = best_focus(psf);
    for (int64_t ray = 0; ray < psf->rays; ray++) {
        double *wave = psf->waves + 2 * planes * ray, weight;
        psf->s[ray] = psf->optics.index * sin(angle_of(psf, ray, &weight));
        for (int64_t z = 0; z < planes; z++)
            wave_of(psf, ray, focus + (double)(z - middle) * psf->spacing[0], &wave[z],
                    &wave[planes + z]);
    }
    double *restrict field = psf->sums;
    for (int64_t radius = 0; radius < psf->radii; radius++) {
        memset(field, 0, 2 * planes * sizeof *field);
        for (int64_t ray = 0; ray < psf->rays; ray++) {
            const double bessel = j0(psf->k * psf->s[ray] * psf->step * (double)radius);
            for (int64_t i = 0; i < 2 * planes; i++)
                field[i] += bessel * psf->waves[2 * planes * ray + i];
        }
        for (int64_t z = 0; z < planes; z++)
            psf->intensity[radius * planes + z] =
                field[z] * field[z] + field[planes + z] * field[planes + z];
    }
}

/* Adds the intensity at a radius to each plane's sum, by the cubic through the four nearest. */
static void add_point(const model *psf, double radius, double weight, double *restrict sums) {
    const int64_t planes = psf->size[0], at = (int64_t)(radius / psf->step);
    const double t = radius / psf->step - (double)at;
    const double cubic[] = {-t * (t - 1) * (t - 2) / 6, (t + 1) * (t - 1) * (t - 2) / 2,
                            -(t + 1) * t * (t - 2) / 2, (t + 1) * t * (t - 1) / 6};
    for (int i = 0; i < GW_COUNT_OF(cubic); i++)
        for (int64_t z = 0; z < planes; z++)
            sums[z] += weight * cubic[i] * psf->intensity[llabs(at + i - 1) * planes + z];
}

static double points_across(const model *psf, int axis) {
    return NODES * ceil(2 * psf->spacing[axis] / psf->ring);
}

/* The pixel at (y, x) from the axis, and its three mirror images. */
static void integrate_pixel(const model *psf, int64_t y, int64_t x, double *taps) {
    const int64_t *size = psf->size;
    const int64_t down = (int64_t)points_across(psf, 1), across = (int64_t)points_across(psf, 2);
    memset(psf->sums, 0, size[0] * sizeof *psf->sums);
    for (int64_t j = 0; j < down; j++)
        for (int64_t i = 0; i < across; i++)
            add_point(psf,
                      hypot(((double)y - 0.5 + node_of(j, down)) * psf->spacing[1],
                            ((double)x - 0.5 + node_of(i, across)) * psf->spacing[2]),
                      WEIGHT[j % NODES] * WEIGHT[i % NODES], psf->sums);
    for (int image = 0; image < 4; image++) {
        const int64_t row = size[1] / 2 + (image & 1 ? y : -y);
        const int64_t column = size[2] / 2 + (image & 2 ? x : -x);
        for (int64_t z = 0; z < size[0] && row < size[1] && column < size[2]; z++)
            taps[(z * size[1] + row) * size[2] + column] = fmax(psf->sums[z], 0);
    }
}

/* A panel of rays spans at most a turn of phase. */
static gw_status choose_steps(model *psf) {
    const gw_optics *optics = &psf->optics;
    double half[3], points = 1;
    for (int axis = 0; axis < 3; axis++) {
        half[axis] = ((double)psf->size[axis] + 1) / 2 * psf->spacing[axis];
        points *= axis ? ((double)psf->size[axis] / 2 + 1) * points_across(psf, axis) : 1;
    }
    const double radius = hypot(half[1], half[2]), range = focal_range(optics);
    const double path = optics->index * psf->widest * (radius + half[0] + 2 * range);
    const double sides = psf->critical < psf->widest ? 2 : 1;
    const double rays = sides * NODES * ceil(16 + 2 * path / optics->wavelength);
    const double radii = radius / psf->step + 4, scanned = 16 * range / depth_of_field(optics);
    /* A Bessel function or a wave costs some 100 terms. */
    if (!((rays * radii + 4 * points) * ((double)psf->size[0] + 100) + 100 * rays * scanned <=
          MOST_TERMS))
        return GW_FAIL(GW_ERROR_VALUE,
                       "the PSF spans %.3g wavelengths, too many to model; spacing and depth are "
                       "in metres, as the wavelength is",
                       fmax(2 * fmax(radius, half[0]), optics->depth) / optics->wavelength);
    psf->rays = (int64_t)rays;
    psf->radii = (int64_t)radii;
    return GW_OK;
}

static gw_status check_positive(const char *name, double value) {
    if (!(isfinite(value) && value > 0))
        return GW_FAIL(GW_ERROR_VALUE, "%s is %g; it must be finite and above 0", name, value);
    return GW_OK;
}

static gw_status read_optics(const gw_optics *given, gw_optics *optics) {
    GW_REQUIRE(given);
    GW_TRY(gw_options_read("optics", given, optics, sizeof *optics));
    optics->sample_index = optics->sample_index == 0 ? optics->index : optics->sample_index;
    GW_TRY(check_positive("na", optics->na));
    GW_TRY(check_positive("index", optics->index));
    GW_TRY(check_positive("sample_index", optics->sample_index));
    if (optics->na > optics->index)
        return GW_FAIL(GW_ERROR_VALUE,
                       "na is %g, which is above the refractive index of %g; index is the "
                       "immersion's: 1 for air, 1.33 for water, 1.515 for oil",
                       optics->na, optics->index);
    if (!(optics->wavelength >= SHORTEST && optics->wavelength <= LONGEST))
        return GW_FAIL(GW_ERROR_VALUE,
                       "wavelength is %g m; it must be from %g to %g, and green is 5.2e-7",
                       optics->wavelength, SHORTEST, LONGEST);
    if (!(isfinite(optics->depth) && optics->depth >= 0))
        return GW_FAIL(GW_ERROR_VALUE, "depth is %g m; it must be finite, and 0 or more",
                       optics->depth);
    return GW_OK;
}

static gw_status open_model(int ndim, const int64_t *shape, const double *spacing,
                            const gw_optics *optics, model *psf) {
    GW_REQUIRE(shape);
    GW_REQUIRE(spacing);
    if (ndim != 2 && ndim != 3)
        return GW_FAIL(GW_ERROR_VALUE, "shape has %d axes; a microscope's PSF has 2 or 3", ndim);
    *psf = (model){.size = {1}};
    GW_TRY(read_optics(optics, &psf->optics));
    for (int i = 0; i < ndim; i++) {
        if (shape[i] < 1)
            return GW_FAIL(GW_ERROR_VALUE, "shape is %s; each size must be 1 or more",
                           gw_shape_text(ndim, shape).text);
        GW_TRY(check_positive("spacing", spacing[i]));
        psf->size[3 - ndim + i] = shape[i];
        psf->spacing[3 - ndim + i] = spacing[i];
    }
    psf->k = 2 * M_PI / psf->optics.wavelength;
    psf->widest = asin(psf->optics.na / psf->optics.index);
    psf->critical = asin(fmin(psf->optics.na, psf->optics.sample_index) / psf->optics.index);
    psf->ring = psf->optics.wavelength / (2 * psf->optics.na);
    psf->step = psf->ring / RADII_PER_RING;
    return GW_OK;
}

static gw_status fill(model *psf, const gw_view *kernel) {
    const int64_t planes = psf->size[0];
    const int64_t count = psf->rays + (2 * psf->rays + psf->radii + 2) * planes;
    psf->s = malloc(count * sizeof(double)); /* MOST_TERMS bounds the product */
    if (!psf->s)
        return GW_FAIL(GW_ERROR_MEMORY, "out of memory for a PSF's tables");
    psf->waves = psf->s + psf->rays;
    psf->intensity = psf->waves + 2 * psf->rays * planes;
    psf->sums = psf->intensity + psf->radii * planes;
    tabulate(psf);
    for (int64_t y = 0; y <= psf->size[1] / 2; y++)
        for (int64_t x = 0; x <= psf->size[2] / 2; x++)
            integrate_pixel(psf, y, x, kernel->data);
    free(psf->s);
    return GW_OK;
}

gw_status gw_kernel_widefield(int ndim, const int64_t *shape, const double *spacing,
                              const gw_optics *optics, gw_view *kernel) {
    model psf;
    GW_REQUIRE(kernel);
    *kernel = (gw_view){0};
    GW_TRY(open_model(ndim, shape, spacing, optics, &psf));
    GW_TRY(choose_steps(&psf));
    GW_TRY(gw_view_allocate((gw_device){GW_DEVICE_CPU, 0}, GW_FLOAT64, ndim, shape, kernel));
    return gw_psf_finish(fill(&psf, kernel), kernel);
}

gw_status gw_widefield_shape(int ndim, const int64_t *image_shape, const double *spacing,
                             const gw_optics *optics, int64_t *shape) {
    model psf;
    GW_REQUIRE(shape);
    GW_TRY(open_model(ndim, image_shape, spacing, optics, &psf));
    const double deep = fmin(DEPTHS_OF_FIELD * depth_of_field(&psf.optics),
                             (double)(psf.size[0] - 1) * psf.spacing[0]);
    /* Rays flatter than 60 degrees carry little of the light. */
    const double wide = deep * tan(fmin(psf.widest, M_PI / 3)) + RINGS * psf.ring;
    for (int i = 0; i < ndim; i++) {
        const double reach = ceil((i == ndim - 3 ? deep : wide) / spacing[i]);
        shape[i] = 2 * (int64_t)fmin(reach, (double)(image_shape[i] - 1)) + 1;
    }
    return GW_OK;
}
