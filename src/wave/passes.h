/* What the single passes before and after a run do to one cell or value, on both devices. */
#ifndef GW_WAVE_PASSES_H
#define GW_WAVE_PASSES_H

#include "wave/transposed.h"

/* ---- Hashing, and the survey ---- */

/* A sequence hashes to the sum of this over its words, so parts can be hashed apart. The mixing is
 * SplitMix64's. Checkpoints depend on it. */
GW_INLINE uint64_t gw_wave_hash_word(uint64_t index, uint64_t word) {
    uint64_t bits = word + (index + 1) * 0x9e3779b97f4a7c15U;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9U;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111ebU;
    return bits ^ bits >> 31;
}

GW_INLINE uint64_t gw_wave_hash_number(uint64_t index, double value) {
    uint64_t word;
    memcpy(&word, &value, sizeof word);
    return gw_wave_hash_word(index, word);
}

GW_INLINE gw_wave_survey gw_wave_survey_empty(void) {
    const gw_wave_survey survey = {DBL_MAX, 0, INT64_MAX, 0};
    return survey;
}

GW_INLINE void gw_wave_survey_merge(gw_wave_survey *survey, gw_wave_survey part) {
    survey->least = part.least < survey->least ? part.least : survey->least;
    survey->most = part.most > survey->most ? part.most : survey->most;
    survey->first_bad = gw_min(survey->first_bad, part.first_bad);
    survey->hash += part.hash;
}

GW_INLINE void gw_wave_survey_add(gw_wave_survey *survey, gw_wave_range allowed, int64_t index,
                                  double value) {
    value = value == 0 ? 0 : value; /* not -0 */
    const gw_wave_survey one = {value, value,
                                value >= allowed.least && value <= allowed.most ? INT64_MAX : index,
                                gw_wave_hash_number(index, value)};
    gw_wave_survey_merge(survey, one);
}

/* ---- Transducers and maps ---- */

GW_INLINE void gw_wave_couple(const gw_wave_grid *grid, const gw_wave_coupling *coupling,
                              int64_t i) {
    gw_wave_term *term = &coupling->terms[i];
    if (term->cell >= grid->owned[0] * grid->plane && term->cell < grid->owned[1] * grid->plane)
        term->weight /=
            gw_wave_material_at(grid, coupling->shot * grid->apart[GW_WAVE_MODEL] + term->cell)
                .courant;
}

GW_INLINE void gw_wave_add_parts(const gw_wave_parts *work, int64_t i) {
    const int64_t line = i / work->receivers;
    const int64_t *first =
        work->first_part + line % work->shots * work->apart + i % work->receivers;
    double sum = 0;
    for (int64_t part = first[0]; part < first[1]; part++)
        sum += gw_wave_value(work->dtype, work->records, line * work->parts + part);
    gw_wave_set_value(work->dtype, work->sums, i, sum);
}

GW_INLINE void gw_wave_fit_tone(const gw_wave_grid *grid, const gw_wave_tone_fit *fit, int64_t i) {
    const int64_t node =
        i / fit->count * grid->apart[GW_WAVE_SUMMARY] + fit->first + i % fit->count;
    const double cosines = gw_wave_value(grid->dtype, grid->tone[0], node);
    const double sines = gw_wave_value(grid->dtype, grid->tone[1], node);
    const double re = fit->matrix[0][0] * cosines + fit->matrix[0][1] * sines;
    const double im = fit->matrix[1][0] * cosines + fit->matrix[1][1] * sines;
    const double amplitude = hypot(re, im);
    gw_wave_set_value(grid->dtype, grid->tone_map, node,
                      fit->gives_phase && amplitude > 0 ? atan2(im, re) : amplitude);
}

/* ---- Gradients ---- */

/* Sample i's share of its trace's sum. */
GW_INLINE double gw_wave_compare(const gw_wave_comparison *work, int64_t i) {
    const double trace = gw_wave_value(work->dtype, work->traces, i);
    const double given = gw_wave_value(work->dtype, work->given, i);
    if (!work->subtracts)
        return trace * given;
    gw_wave_set_value(work->dtype, work->given, i, trace - given);
    return (trace - given) * (trace - given) / 2;
}

GW_INLINE int64_t gw_wave_node_cell(const gw_wave_grid *grid, const int node[3]) {
    return gw_wave_model_cell(grid) + gw_wave_cell(grid, node[GW_Z], node[GW_Y], node[GW_X]);
}

/* The layers copy the model's nearest node, so that node's images gain theirs. */
GW_INLINE void gw_wave_fold_node(const gw_wave_grid *grid, int64_t shot, const int node[3]) {
    void *const images[] = {grid->image, grid->density_image, grid->strength_image,
                            grid->source_image};
    int first[3], last[3];
    for (int axis = 0; axis < 3; axis++) {
        const int own = node[axis] + grid->layer[axis][0];
        first[axis] = node[axis] == 0 ? 0 : own;
        last[axis] = node[axis] == grid->model[axis] - 1 ? grid->size[axis] - 1 : own;
    }
    const int64_t origin = shot * grid->apart[GW_WAVE_ADJOINT];
    for (int i = 0; i < GW_COUNT_OF(images); i++) {
        if (!images[i])
            continue;
        double sum = 0;
        for (int z = first[GW_Z]; z <= last[GW_Z]; z++)
            for (int y = first[GW_Y]; y <= last[GW_Y]; y++)
                for (int x = first[GW_X]; x <= last[GW_X]; x++)
                    sum +=
                        gw_wave_value(grid->dtype, images[i], origin + gw_wave_cell(grid, z, y, x));
        gw_wave_set_value(grid->dtype, images[i], origin + gw_wave_node_cell(grid, node), sum);
    }
}

GW_INLINE double gw_wave_image_at(const gw_wave_grid *grid, const void *image, int64_t i) {
    return image ? gw_wave_value(grid->dtype, image, i) : 0;
}

/* From a node's folded images to its gradients in the model's arrays. With F the factor, the images
 * are F^2 times the gradient in F, -F times that in b, and minus the gradient in the logarithm of
 * the speed by which a transducer's weights were divided. */
GW_INLINE void gw_wave_chain(const gw_wave_grid *grid, const gw_wave_totals *totals, int64_t shot,
                             int64_t cell, double gradient[GW_WAVE_PROPERTIES]) {
    const gw_wave_relaxation *law = &grid->relaxation;
    const gw_wave_material own =
        gw_wave_material_at(grid, shot * grid->apart[GW_WAVE_MODEL] + cell);
    const int64_t i = shot * grid->apart[GW_WAVE_ADJOINT] + cell;
    const double image = gw_wave_image_at(grid, grid->image, i), t = own.tangent;
    gradient[GW_WAVE_DENSITY] =
        totals->every * GW_WAVE_DENSITY_SCALE * gw_wave_image_at(grid, grid->density_image, i);
    gradient[GW_WAVE_VELOCITY] = gradient[GW_WAVE_LOSS] = 0;
    if (own.factor == 0)
        return;
    const double divisor = gw_wave_loss_divisor(law, t);
    const double in_t =
        (image * (2 * (law->in_phase - t) / divisor - 4 * t / (1 + t * t)) -
         gw_wave_image_at(grid, grid->strength_image, i) * 2 * (1 + t * t) / (divisor * divisor)) *
        totals->every / own.factor;
    const double through_loss = law->per_courant ? in_t * t : 0;
    gradient[GW_WAVE_LOSS] =
        in_t * (law->per_courant ? law->per_courant * own.courant : -2 * t * t);
    gradient[GW_WAVE_VELOCITY] =
        2 * (totals->scale * totals->every) * image / (own.factor * own.courant) +
        (through_loss - gw_wave_image_at(grid, grid->source_image, i)) * totals->scale /
            own.courant;
}

GW_INLINE void gw_wave_add_node(const gw_wave_grid *grid, const gw_wave_totals *totals,
                                const int node[3]) {
    const int64_t cell = gw_wave_node_cell(grid, node);
    int64_t at =
        ((int64_t)node[GW_Z] * grid->model[GW_Y] + node[GW_Y]) * grid->model[GW_X] + node[GW_X];
    for (int64_t shot = 0; shot < grid->shots; shot++, at += totals->apart) {
        double added[GW_WAVE_PROPERTIES] = {0};
        if (totals->scale == 0)
            added[0] = gw_wave_value(grid->dtype, grid->energy,
                                     shot * grid->apart[GW_WAVE_SUMMARY] + cell);
        else
            gw_wave_chain(grid, totals, shot, cell, added);
        for (int i = 0; i < GW_WAVE_PROPERTIES; i++)
            if (totals->sums[i])
                totals->sums[i][at] += added[i];
    }
}

#endif
