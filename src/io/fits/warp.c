/* How a FITS header's world coordinate systems follow a geometric operation.
 *
 * With pixels p counted from 1, world = f(L (p - CRPIX)), where L is the CD matrix, or CDELT times
 * the PC matrix. An operation gives old p - 1 = M (new p - 1) + t. So L becomes L M, and CRPIX the
 * new place of the old reference pixel. Here axes go fastest first, as FITS numbers them. */
#include "io/fits/fits.h"

#include <math.h>
#include <string.h>

/* IRAF's map back to the detector's pixels, and its sections of them. */
#define SECTION_CARDS "DATASEC BIASSEC TRIMSEC"
#define DETECTOR_CARDS "LTV# LTM#_# " SECTION_CARDS

typedef double square[GW_MAX_AXES][GW_MAX_AXES];

/* The linear part of one coordinate system. */
typedef struct linear_part {
    int axes;
    bool present, has_cd, has_pc;
    double reference[GW_MAX_AXES], step[GW_MAX_AXES];
    double degrees; /* CROTA2 */
    square cd, pc;
} linear_part;

/* Indices count from 0, and a `j` of -1 is none. */
static gw_status append(gw_metadata *metadata, const char *stem, int i, int j, char version,
                        double value) {
    const int64_t count = ((gw_cards *)metadata->detail)->count;
    GW_TRY(gw_metadata_resize_detail(metadata, sizeof(gw_cards) + (count + 1) * sizeof(gw_card)));
    gw_cards *cards = metadata->detail;
    char keyword[48], text[32];
    if (j < 0)
        (void)snprintf(keyword, sizeof keyword, "%s%d%c", stem, i + 1, version);
    else
        (void)snprintf(keyword, sizeof keyword, "%s%d_%d%c", stem, i + 1, j + 1, version);
    (void)snprintf(text, sizeof text, "%.16E", value);
    cards->card[cards->count++] = gw_card_make(keyword, text);
    return GW_OK;
}

/* False if a card is not one that can be followed. */
static bool read_card(const gw_card *card, const gw_keyword *parts, linear_part *part) {
    const int i = parts->index[0] - 1, j = parts->index[1] - 1;
    const double value = gw_card_number(card);
    const bool in_matrix = gw_card_is(card, "CD#_#@ PC#_#@", NULL);
    if (i < 0 || i >= GW_MAX_AXES || (in_matrix && (j < 0 || j >= GW_MAX_AXES)) || !isfinite(value))
        return false;
    part->present = true;
    part->axes = i < part->axes ? part->axes : i + 1;
    part->axes = j < part->axes ? part->axes : j + 1;
    if (in_matrix) {
        (card->text[0] == 'C' ? part->cd : part->pc)[i][j] = value;
        *(card->text[0] == 'C' ? &part->has_cd : &part->has_pc) = true;
    } else if (gw_card_is(card, "CRPIX#@", NULL)) {
        part->reference[i] = value;
    } else if (gw_card_is(card, "CDELT#@", NULL)) {
        part->step[i] = value;
    } else if (gw_card_is(card, "CROTA#", NULL) && i > 0) { /* CROTA1 only ever repeats CROTA2 */
        part->degrees += value;
        return i == 1 || value == 0;
    }
    return true;
}

static bool read_linear_part(const gw_cards *cards, char version, int ndim, linear_part *part) {
    *part = (linear_part){.axes = ndim};
    for (int i = 0; i < GW_MAX_AXES; i++)
        part->step[i] = part->pc[i][i] = 1;
    gw_keyword parts;
    for (const gw_card *card = cards->card; card < cards->card + cards->count; card++)
        if (gw_card_is(card, "CRPIX#@ CDELT#@ CRVAL#@ " GW_MATRIX_CARDS, &parts) &&
            parts.version == version && !read_card(card, &parts, part))
            return false;
    if (!part->has_pc && !part->has_cd && part->degrees != 0) {
        const double angle = part->degrees * M_PI / 180, ratio = part->step[1] / part->step[0];
        part->pc[0][0] = part->pc[1][1] = cos(angle);
        part->pc[0][1] = -ratio * sin(angle);
        part->pc[1][0] = sin(angle) / ratio;
        part->has_pc = true;
        return isnormal(ratio);
    }
    return true;
}

/* Solves matrix x = values in place, by elimination with row pivoting. */
static bool solve(const gw_change *change, double *values) {
    enum {
        N = GW_MAX_AXES
    };
    double rows[N][N + 1], held[N + 1];
    for (int i = 0; i < N; i++) {
        memcpy(rows[i], change->matrix[i], sizeof change->matrix[i]);
        rows[i][N] = values[i];
    }
    for (int k = 0; k < N; k++) {
        int pivot = k;
        for (int i = k; i < N; i++)
            pivot = fabs(rows[i][k]) > fabs(rows[pivot][k]) ? i : pivot;
        memcpy(held, rows[pivot], sizeof held);
        memmove(rows[pivot], rows[k], sizeof held);
        if (!isnormal(held[k]))
            return false;
        for (int i = 0; i < N; i++) {
            const double factor = rows[i][k] / held[k];
            for (int j = 0; j <= N; j++)
                rows[i][j] = i == k ? held[j] / held[k] : rows[i][j] - factor * held[j];
        }
    }
    bool finite = true;
    for (int i = 0; i < N; i++)
        finite &= isfinite(values[i] = rows[i][N]) != 0;
    return finite;
}

static gw_status append_product(gw_metadata *metadata, const char *stem, char version, int axes,
                                square matrix, const gw_change *change) {
    for (int i = 0; i < axes; i++) {
        for (int j = 0; j < axes; j++) {
            double sum = 0;
            for (int k = 0; k < axes; k++)
                sum += matrix[i][k] * change->matrix[k][j];
            if (sum != 0 || (i == j && stem[0] == 'P')) /* PC's diagonal defaults to 1 */
                GW_TRY(append(metadata, stem, i, j, version, sum));
        }
    }
    return GW_OK;
}

/* Whether the matrix is diagonal and, with `unit`, the identity. */
static bool is_diagonal(const gw_change *change, bool unit) {
    for (int i = 0; i < GW_MAX_AXES; i++)
        for (int j = 0; j < GW_MAX_AXES; j++)
            if ((i != j || unit) && change->matrix[i][j] != (i == j))
                return false;
    return true;
}

static gw_status write_linear_part(gw_metadata *metadata, char version, linear_part *part,
                                   const gw_change *change) {
    gw_cards_remove(metadata->detail, "CRPIX#@", version);
    for (int i = 0; i < part->axes; i++)
        GW_TRY(append(metadata, "CRPIX", i, -1, version, part->reference[i]));
    if (is_diagonal(change, true))
        return GW_OK;
    gw_cards_remove(metadata->detail, GW_MATRIX_CARDS, version);
    if (!part->has_cd && !part->has_pc && is_diagonal(change, false)) {
        gw_cards_remove(metadata->detail, "CDELT#@", version);
        for (int i = 0; i < part->axes; i++)
            GW_TRY(append(metadata, "CDELT", i, -1, version, part->step[i] * change->matrix[i][i]));
        return GW_OK;
    }
    if (part->has_cd)
        GW_TRY(append_product(metadata, "CD", version, part->axes, part->cd, change));
    if (part->has_pc || !part->has_cd)
        GW_TRY(append_product(metadata, "PC", version, part->axes, part->pc, change));
    return GW_OK;
}

static gw_status follow(gw_metadata *metadata, char version, const gw_change *change,
                        bool *followed) {
    linear_part part;
    *followed = read_linear_part(metadata->detail, version, metadata->ndim, &part);
    if (!*followed || !part.present)
        return GW_OK;
    for (int i = 0; i < GW_MAX_AXES; i++) {
        bool in_cd = false; /* an axis that CD leaves out has a step that readers disagree on */
        for (int j = 0; j < GW_MAX_AXES; j++)
            in_cd |= part.cd[j][i] != 0;
        *followed &= !part.has_cd || in_cd || !change->moved[i] || is_diagonal(change, true);
        part.reference[i] -= 1 + change->offset[i];
    }
    *followed = *followed && solve(change, part.reference);
    for (int i = 0; i < GW_MAX_AXES; i++)
        part.reference[i] += 1;
    return *followed ? write_linear_part(metadata, version, &part, change) : GW_OK;
}

/* Adds `sign` times each axis's offset to its card, which fits the pattern. */
static void shift_cards(gw_cards *cards, const char *pattern, int sign, const gw_change *change) {
    gw_keyword parts;
    for (gw_card *card = cards->card; card < cards->card + cards->count; card++) {
        if (!gw_card_is(card, pattern, &parts) || parts.index[0] < 1 ||
            parts.index[0] > GW_MAX_AXES || !isfinite(gw_card_number(card)))
            continue;
        char text[32];
        (void)snprintf(text, sizeof text, "%.15G",
                       gw_card_number(card) + sign * change->offset[parts.index[0] - 1]);
        *card = gw_card_make(gw_card_keyword(card).text, text);
    }
}

/* CNPIX is the place of the image's corner on its plate, and LTV that of the detector's corner in
 * the image. Says whether the cards that follow no warp have followed the crop. */
static bool crop_cards(gw_metadata *metadata, const gw_change *change, const char **dropped) {
    gw_cards *cards = metadata->detail;
    const bool placed = gw_cards_have(cards, "LTV1") && gw_cards_have(cards, "LTV2");
    if (gw_cards_remove(cards, placed ? SECTION_CARDS : DETECTOR_CARDS, 0))
        gw_metadata_drop(metadata, dropped, "the detector's sections (such as DATASEC)");
    shift_cards(cards, "LTV#", -1, change);
    shift_cards(cards, "CNPIX#", 1, change);
    return !gw_cards_have(cards, GW_DISTORTION_CARDS) &&
           (!gw_cards_have(cards, GW_PLATE_CARDS) ||
            (gw_cards_have(cards, "CNPIX1") && gw_cards_have(cards, "CNPIX2")));
}

gw_status gw_fits_warp(gw_metadata *metadata, const gw_change *change, const char **dropped) {
    int axes[GW_MAX_AXES];
    for (int rank = 0; rank < GW_MAX_AXES; rank++)
        axes[rank] = rank < metadata->ndim ? metadata->ndim - 1 - rank : -1;
    const gw_change turned = gw_change_along(change, GW_MAX_AXES, axes);
    if (!change->crop && gw_cards_remove(metadata->detail, DETECTOR_CARDS, 0))
        gw_metadata_drop(metadata, dropped, "the detector coordinates (LTV, LTM, DATASEC)");
    bool followed = change->crop
                        ? crop_cards(metadata, &turned, dropped)
                        : turned.affine && !gw_cards_have(metadata->detail, GW_FIXED_CARDS);
    followed &= is_diagonal(&turned, true) || !gw_cards_have(metadata->detail, GW_SIP_CARDS);
    for (const char *version = " ABCDEFGHIJKLMNOPQRSTUVWXYZ"; *version && followed; version++)
        GW_TRY(follow(metadata, *version, &turned, &followed));
    if (!followed && gw_cards_remove(metadata->detail, GW_WCS_CARDS, 0))
        gw_metadata_drop(metadata, dropped, "the world coordinates (WCS)");
    return GW_OK;
}

/* The length of a column of L. The two axes of the sky, whose types name a projection from their
 * fifth letter on, are in degrees unless CUNIT says otherwise. */
void gw_fits_spacing(const gw_metadata *metadata, int axis, gw_spacing *spacing) {
    const gw_cards *cards = metadata->detail;
    const int j = metadata->ndim - 1 - axis;
    linear_part part;
    if (!gw_cards_have(cards, "CDELT# CD#_#") ||
        !read_linear_part(cards, ' ', metadata->ndim, &part))
        return;
    for (int i = 0; i < part.axes; i++)
        spacing->size =
            hypot(spacing->size, part.has_cd ? part.cd[i][j] : part.step[i] * part.pc[i][j]);
    gw_keyword parts;
    for (const gw_card *card = cards->card; card < cards->card + cards->count; card++) {
        if (!gw_card_is(card, "CUNIT# CTYPE#", &parts) || parts.index[0] != j + 1)
            continue;
        const gw_card_value value = gw_card_text(card);
        if (card->text[1] == 'U' && value.text[0])
            (void)snprintf(spacing->unit, sizeof spacing->unit, "%.31s", value.text);
        else if (!spacing->unit[0] && j < 2 && strlen(value.text) > 5 && value.text[4] == '-')
            (void)snprintf(spacing->unit, sizeof spacing->unit, "deg");
    }
}
