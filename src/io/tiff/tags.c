/* A page's tags beyond those that describe its storage: each is kept, or named as left out.
 * libtiff has no fixed form for private tags, so entries are read from the file itself. */
#include "io/tiff/tiff.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    METAMORPH_PLANES_TAG = 33629, /* one entry for each plane, starting with its Z distance */
    NO_DATA_TAG = 42113,
    MOST_KEPT_BYTES = 1 << 20
};

static const char GEOTIFF[] = "the GeoTIFF tags", NO_DATA[] = "the no-data value",
                  CREDITS[] = "the TIFF tags of origin and authorship";

/* Ranges of codes. Those without a name describe how the page is stored, or are kept elsewhere. */
static const struct tag_rule {
    int first, last;
    const char *name;
    TIFFDataType kept_as; /* TIFF_NOTYPE if it is not kept */
} RULES[] = {
    {269, 269, CREDITS, TIFF_ASCII},
    {271, 272, CREDITS, TIFF_ASCII},
    {285, 285, "the page names", TIFF_NOTYPE},
    {306, 306, CREDITS, TIFF_ASCII},
    {315, 316, CREDITS, TIFF_ASCII},
    {33432, 33432, CREDITS, TIFF_ASCII},
    {33550, 33550, GEOTIFF, TIFF_DOUBLE},
    {33922, 33922, GEOTIFF, TIFF_DOUBLE},
    {34264, 34264, GEOTIFF, TIFF_DOUBLE},
    {34735, 34735, GEOTIFF, TIFF_SHORT},
    {34736, 34736, GEOTIFF, TIFF_DOUBLE},
    {34737, 34737, GEOTIFF, TIFF_ASCII},
    {NO_DATA_TAG, NO_DATA_TAG, NO_DATA, TIFF_ASCII},
    {286, 287, "the position on the page", TIFF_NOTYPE},
    {318, 319, "the white point and primaries", TIFF_NOTYPE},
    {320, 320, "the colour table", TIFF_NOTYPE},
    {330, 330, "the pyramid's levels or other sub-images", TIFF_NOTYPE},
    {700, 700, "the XMP data", TIFF_NOTYPE},
    {33628, 33631, "MetaMorph's metadata", TIFF_NOTYPE},
    {33723, 33723, "the IPTC data", TIFF_NOTYPE},
    {34412, 34412, "Zeiss LSM's metadata", TIFF_NOTYPE},
    {34665, 34665, "the EXIF details", TIFF_NOTYPE},
    {34853, 34853, "the GPS position", TIFF_NOTYPE},
    {42112, 42112, "GDAL's metadata", TIFF_NOTYPE},
    {50838, 50839, "ImageJ's labels, LUTs, ROIs and info", TIFF_NOTYPE},
    {50844, 50844, "the rational polynomial coefficients (RPC)", TIFF_NOTYPE},
    {51123, 51123, "Micro-Manager's metadata", TIFF_NOTYPE},
    {254, 347, NULL, TIFF_NOTYPE},
    {512, 532, NULL, TIFF_NOTYPE},
    {32995, 32998, NULL, TIFF_NOTYPE},
    {TIFFTAG_ICCPROFILE, TIFFTAG_ICCPROFILE, NULL, TIFF_NOTYPE},
};

static const struct tag_rule *find_rule(int code) {
    for (const struct tag_rule *rule = RULES; rule < RULES + GW_COUNT_OF(RULES); rule++)
        if (code >= rule->first && code <= rule->last)
            return rule;
    return NULL;
}

/* Reads the entry at `at`, whose own `at` is then the place of its values in the file. */
static gw_status read_entry(gw_tiff_files *files, int64_t at, gw_tiff_tag *entry) {
    const int word = files->big ? 8 : 4;
    const bool big_endian = TIFFIsBigEndian(files->tiff);
    uint8_t bytes[20];
    GW_TRY(gw_source_read(&files->source, at, bytes, 4 + 2 * word));
    entry->code = (int)gw_unsigned_at(bytes, 2, big_endian);
    entry->type = (TIFFDataType)gw_unsigned_at(bytes + 2, 2, big_endian);
    entry->count = gw_clamp((int64_t)gw_unsigned_at(bytes + 4, word, big_endian), 0, UINT32_MAX);
    entry->at = entry->count * TIFFDataWidth(entry->type) > word
                    ? (int64_t)gw_unsigned_at(bytes + 4 + word, word, big_endian)
                    : at + 4 + word;
    return GW_OK;
}

const gw_tiff_tag *gw_tiff_find_tag(const gw_tiff_detail *detail, int code) {
    for (const gw_tiff_tag *tag = detail->tags; tag < detail->tags + detail->tag_count; tag++)
        if (tag->code == code)
            return tag;
    return NULL;
}

/* `*used` counts the bytes of the detail's values. Each tag's are followed by a zero. */
static gw_status keep_tag(gw_metadata *metadata, gw_tiff_files *files, gw_tiff_tag entry,
                          int64_t *used) {
    const int width = TIFFDataWidth(entry.type);
    const int64_t bytes = entry.count * width, at = gw_round_up(*used, sizeof(double));
    *used = at + bytes + 1;
    GW_TRY(gw_metadata_resize_detail(metadata, sizeof(gw_tiff_detail) + *used));
    gw_tiff_detail *detail = metadata->detail;
    GW_TRY(gw_source_read(&files->source, entry.at, detail->values + at, bytes));
    detail->values[at + bytes] = 0;
    for (uint8_t *value = detail->values + at; value < detail->values + at + bytes; value += width)
        gw_integer_put(value, width, false,
                       gw_unsigned_at(value, width, TIFFIsBigEndian(files->tiff)));
    entry.at = at;
    detail->tags[detail->tag_count++] = entry;
    return GW_OK;
}

static gw_status take_entry(gw_metadata *metadata, gw_tiff_files *files, gw_tiff_tag entry,
                            int64_t *used) {
    const struct tag_rule *rule = find_rule(entry.code);
    const int64_t bytes = entry.count * TIFFDataWidth(entry.type);
    if (!rule)
        gw_list_add(&metadata->lost, "TIFF tag %d", entry.code);
    if (!rule || !rule->name || gw_tiff_find_tag(metadata->detail, entry.code))
        return GW_OK;
    const bool kept = rule->kept_as == entry.type && bytes > 0 && bytes <= MOST_KEPT_BYTES &&
                      gw_source_require(&files->source, entry.at, bytes, 1) == GW_OK;
    gw_list_add_once(kept ? &metadata->held : &metadata->lost, rule->name);
    return kept ? keep_tag(metadata, files, entry, used) : GW_OK;
}

/* MetaMorph lists one page, and always writes classic little-endian TIFF. */
static gw_status take_metamorph_planes(gw_tiff_files *files, gw_tiff_tag entry,
                                       gw_tiff_stack *stack) {
    if (files->list->count > 1 || entry.count < 2 || TIFFIsBigEndian(files->tiff))
        return GW_OK;
    uint8_t distance[4];
    GW_TRY(gw_source_read(&files->source, entry.at, distance, sizeof distance));
    *stack = gw_tiff_flat_stack(files->list->pages, entry.count,
                                gw_unsigned_at(distance, 4, false) ? 'Z' : 'T');
    return GW_OK;
}

gw_status gw_tiff_read_tags(gw_reader *reader, gw_tiff_files *files, bool colours,
                            gw_tiff_stack *stack) {
    const int count_bytes = files->big ? 8 : 2;
    int64_t at = (int64_t)TIFFCurrentDirOffset(files->tiff), used = GW_GEOTIFF_ROOM;
    uint8_t count[8];
    GW_TRY(gw_source_read(&files->source, at, count, count_bytes));
    at += count_bytes;
    for (uint64_t left = gw_unsigned_at(count, count_bytes, TIFFIsBigEndian(files->tiff)); left > 0;
         left--, at += count_bytes == 8 ? 20 : 12) {
        gw_tiff_tag entry;
        GW_TRY(read_entry(files, at, &entry));
        if (entry.code == METAMORPH_PLANES_TAG && files->count == 1 && !colours)
            GW_TRY(take_metamorph_planes(files, entry, stack));
        if (entry.code != TIFFTAG_COLORMAP || !colours)
            GW_TRY(take_entry(reader->image.metadata, files, entry, &used));
    }
    return GW_OK;
}

double gw_tiff_no_data(const gw_tiff_detail *detail) {
    const gw_tiff_tag *tag = gw_tiff_find_tag(detail, NO_DATA_TAG);
    return tag ? strtod((const char *)detail->values + tag->at, NULL) : 0;
}

/* A filter blends any other no-data value with its neighbours, while NaN stays NaN. */
bool gw_tiff_tag_holds(gw_writer *writer, const gw_tiff_tag *tag) {
    const bool holds =
        tag->code != NO_DATA_TAG ||
        !(writer->options.rescaled ||
          (writer->options.filtered && !isnan(gw_tiff_no_data(writer->own->detail))));
    if (!holds)
        gw_list_add_once(&writer->lost, NO_DATA);
    return holds;
}

/* ImageJ's origin follows a shift or a scaling of its axis. */
static bool move_origin(const gw_change *change, int axis, double *origin) {
    const gw_change part = gw_change_along(change, 1, &axis);
    const double moved = (*origin - part.offset[0]) / part.matrix[0][0];
    const bool follows = *origin == 0 || (part.affine && part.matrix[0][0] > 0 && isfinite(moved));
    *origin = follows && *origin != 0 ? moved : 0;
    return follows;
}

gw_status gw_tiff_warp(gw_metadata *metadata, const gw_change *change, const char **dropped) {
    gw_tiff_detail *detail = metadata->detail;
    const int axes[GW_SIZES] = {gw_metadata_axis(metadata, 0), gw_metadata_axis(metadata, 1),
                                gw_metadata_lettered_axis(metadata, 'Z')};
    bool followed = true;
    for (int i = 0; i < GW_SIZES; i++)
        followed &= move_origin(change, axes[i], &detail->origin[i]);
    if (!followed)
        gw_metadata_drop(metadata, dropped, GW_TIFF_ORIGIN);
    const int channels = gw_metadata_lettered_axis(metadata, 'C');
    if (change->crop && channels >= 0) {
        const int cut = (int)fmin(change->offset[channels], GW_TIFF_NAMED_CHANNELS);
        const int kept = GW_TIFF_NAMED_CHANNELS - cut;
        memmove(detail->channels, detail->channels + cut, kept * sizeof *detail->channels);
        memset(detail->channels + kept, 0, cut * sizeof *detail->channels);
    }
    const int frames = gw_metadata_lettered_axis(metadata, 'T');
    const gw_change time = gw_change_along(change, 1, &frames);
    if (!time.linear && detail->interval > 0)
        gw_metadata_drop(metadata, dropped, GW_TIFF_INTERVAL);
    detail->interval *= time.linear ? fabs(time.matrix[0][0]) : 0;
    if (!gw_geotiff_warp(detail, change, axes))
        gw_metadata_drop(metadata, dropped, "the GeoTIFF georeferencing");
    return GW_OK;
}
