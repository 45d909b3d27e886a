/* The outliers that even float64 cannot transform beside the other cells, such as no-data values. A
 * survey finds the peak of each bin of the padded input, and outliers are what lies above a gap
 * among those peaks. The transforms take them as 0, and the outputs near them are summed directly.
 *
 * Keys here are those of doubles, and a grade is the keys of four successive exponents. */
#ifndef GW_CONVOLVE_CUDA_PASS_OUTLIERS_CUH
#define GW_CONVOLVE_CUDA_PASS_OUTLIERS_CUH

#include "convolve/cuda/contrast.cuh"

enum : unsigned {
    GRADE_SHIFT = 22,
    NO_CAP = 0x7ff00000, /* infinity */
    FLAT = 0x8000 /* beside a bin's grade: its cells, and the next along each axis, are equal */
};

/* Calls visit(value) for a row of the padded input, with NaN for the cells left out. */
template <typename Visit>
GW_DEVICE void visit_row(const gw_operands &operands, const gw_walk &walk, Visit visit) {
    const gw_stack &input = operands.arrays.input, &mask = operands.arrays.mask;
    const gw_padding &padding = operands.padding;
    const char *line = gw_padded_line(input, padding, walk);
    const char *masks = operands.weighting.masked ? gw_padded_line(mask, padding, walk) : NULL;
    const int64_t first = walk.first + padding.origin[GW_X];
    if (line && !masks && gw_is_native<float>(input) && first >= 0 &&
        first + walk.count * walk.apart <= input.size[GW_X]) {
        line += first * input.stride[GW_X];
#pragma unroll 8
        for (int i = 0; i < walk.count; i++, line += gw_walk_stride(input, walk)) {
            const float value = __ldg((const float *)line);
            visit(isfinite(value) ? value : NAN);
        }
        return;
    }
#pragma unroll 1
    for (int i = 0; i < walk.count; i++) {
        const char *at = line ? gw_padded_cell(input, padding, walk, line, i) : NULL;
        const double value = !at                          ? padding.border.fill
                             : gw_is_native<float>(input) ? *(const float *)at
                                                          : gw_load<double>(input, at);
        at = masks ? gw_padded_cell(mask, padding, walk, masks, i) : NULL;
        visit(isfinite(value) && (!at || gw_load<double>(mask, at) != 0) ? value : NAN);
    }
}

/* A warp takes each bin, sharing its rows out or, if there is but one, its cells. */
GW_RARELY void survey(const gw_operands &operands, const gw_contrast &contrast) {
    const gw_padding &padding = operands.padding;
    const int64_t bins = operands.arrays.input.layers * gw_tiling_count(&contrast.bins);
    const int lane = threadIdx.x % GW_WARP;
    for (int64_t bin = (blockIdx.x * blockDim.x + threadIdx.x) / GW_WARP; bin < bins;
         bin += gridDim.x * blockDim.x / GW_WARP) {
        const gw_corner at = gw_tiling_corner(contrast.bins, bin);
        const auto extent = [&](int axis, int64_t start) {
            return (int)gw_min(contrast.bins.step[axis] + (contrast.kernel_size[axis] > 1),
                               padding.reach[axis] - start);
        };
        const int height = extent(GW_Y, at.y), rows = extent(GW_Z, at.z) * height;
        const int apart = rows == 1 ? GW_WARP : 1, x = lane % apart;
        const int count = (extent(GW_X, at.x) - x + apart - 1) / apart;
        double first = 0, peak = 0;
        bool flat = true;
        visit_row(operands, {at.layer, at.z, at.y, at.x, GW_X, 1, 1},
                  [&](double value) { first = value; });
        for (int row = lane / apart; row < rows; row += GW_WARP)
            visit_row(
                operands,
                {at.layer, at.z + row / height, at.y + row % height, at.x + x, GW_X, apart, count},
                [&](double value) {
                    peak = fmax(peak, fabs(value));
                    flat &= value == first;
                });
        const unsigned own = gw_key(peak) >> GRADE_SHIFT, grade = gw_warp_max(own);
        flat = __all_sync(~0U, flat);
        /* Each lane notes its own grade, since every bin may hold an outlier. Grade 0 stands for
         * bins of zeros, unless they are only the fill. */
        const bool black =
            !grade && flat &&
            gw_stack_covers(operands.arrays.input, gw_padded_corner(padding, at), 1, 1);
        unsigned *grades = contrast.findings->grades + own / 32;
        if ((own || black) && !(__ldcg(grades) >> own % 32 & 1))
            atomicOr(grades, 1U << own % 32);
        if (lane == 0)
            contrast.peaks[bin] = (uint16_t)(grade | (flat ? FLAT : 0U));
    }
}

/* After a survey, the least key of an outlier. */
GW_RARELY unsigned find_cap(const gw_contrast &contrast) {
    const unsigned *grades = contrast.findings->grades;
    const unsigned gap = (gw_key(GW_OUTLIER_GAP) - gw_key(1.0)) >> GRADE_SHIFT;
    unsigned cap = gw_key(contrast.ceiling) >> GRADE_SHIFT, last = 0;
    if (contrast.seeks_gap && __ldcg(grades) & 1)
        cap = min(cap, gw_key(GW_OUTLIER_OVER_ZERO) >> GRADE_SHIFT);
    for (int word = 0; word < GW_GRADE_WORDS; word++) {
        for (unsigned left = __ldcg(grades + word); left; left &= left - 1) {
            const unsigned grade = 32 * word + __ffs(left) - 1;
            if (contrast.seeks_gap && last && grade - last > gap)
                cap = min(cap, last + 1);
            last = grade;
        }
    }
    return last >= cap ? cap << GRADE_SHIFT : NO_CAP;
}

/* The highest grade of the bins under an output's box, and FLAT if all of them are. */
GW_DEVICE unsigned peak_under(const gw_contrast &contrast, const gw_corner &at) {
    const int64_t start[3] = {at.z, at.y, at.x};
    int64_t first[3], last[3];
#pragma unroll
    for (int axis = 0; axis < 3; axis++) {
        first[axis] = gw_long_quotient(start[axis], contrast.bins.step[axis]);
        last[axis] = gw_long_quotient(start[axis] + contrast.kernel_size[axis] - 1,
                                      contrast.bins.step[axis]);
    }
    const gw_divisor *count = contrast.bins.count;
    unsigned grade = 0, flat = FLAT;
    for (int64_t z = first[GW_Z]; z <= last[GW_Z]; z++)
        for (int64_t y = first[GW_Y]; y <= last[GW_Y]; y++) {
            const int64_t row = (at.layer * count[GW_Z].value + z) * count[GW_Y].value + y;
#pragma unroll 1
            for (int64_t x = first[GW_X]; x <= last[GW_X]; x++) {
                const unsigned peak = __ldcg(contrast.peaks + row * count[GW_X].value + x);
                grade = max(grade, peak & ~FLAT);
                flat &= peak;
            }
        }
    return grade | flat;
}

/* Within the headroom. Inside a plateau, one cell under the sum of the taps stands for them all. */
GW_DEVICE double direct_sum(const gw_operands &operands, const gw_contrast &contrast,
                            const gw_corner &at, bool flat, double scale) {
    const int64_t *size = contrast.kernel_size;
    const double *tap = flat ? contrast.total : (const double *)contrast.taps;
    double sum = 0, weight = 0;
    for (int64_t z = 0; z < (flat ? 1 : size[GW_Z]); z++)
        for (int64_t y = 0; y < (flat ? 1 : size[GW_Y]); y++)
            visit_row(operands,
                      {at.layer, at.z + z, at.y + y, at.x, GW_X, 1, flat ? 1 : (int)size[GW_X]},
                      [&](double value) {
                          const double factor = *tap++;
                          if (!isnan(value)) {
                              sum += factor * value;
                              weight += factor;
                          }
                      });
    const gw_weighting &weighting = operands.weighting;
    return gw_weighting_is_on(&weighting)
               ? gw_weighting_result(sum, weight * scale, gw_weighting_total(&weighting),
                                     gw_weighting_least(&weighting))
               : sum;
}

GW_RARELY void sum_near_outliers(const gw_operands &operands, const gw_contrast &contrast,
                                 gw_headroom<double> headroom, unsigned cap) {
    const gw_correlation_arrays &arrays = operands.arrays;
    const int64_t outputs = arrays.output.layers * gw_tiling_count(&contrast.outputs);
    for (int64_t i = blockIdx.x * blockDim.x + threadIdx.x; i < outputs;
         i += gridDim.x * blockDim.x) {
        const gw_corner at = gw_tiling_corner(contrast.outputs, i);
        const unsigned peak = peak_under(contrast, at);
        if ((peak & ~FLAT) << GRADE_SHIFT < cap)
            continue;
        double result =
            headroom.restore(direct_sum(operands, contrast, at, peak & FLAT, headroom.scale));
        if (arrays.observed.data)
            result = gw_deconvolve_ratio(
                gw_load<double>(arrays.observed, gw_cell_at(arrays.observed, at)), result,
                arrays.background, 0.0);
        gw_store(arrays.output, gw_cell_at(arrays.output, at), result);
    }
}

#endif
