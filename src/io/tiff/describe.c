/* The description that tells ImageJ, OME readers or tifffile what a stack's pages mean. */
#include "io/tiff/tiff.h"

#include <stdlib.h>
#include <string.h>

static const gw_tiff_detail NO_DETAIL;

static const char *const OME_TYPES[GW_FLOAT64 + 1] = {
    [GW_BOOL] = "uint8",    [GW_UINT8] = "uint8",   [GW_INT8] = "int8",
    [GW_UINT16] = "uint16", [GW_INT16] = "int16",   [GW_UINT32] = "uint32",
    [GW_INT32] = "int32",   [GW_FLOAT32] = "float", [GW_FLOAT64] = "double"};

static const gw_tiff_detail *detail_of(const gw_writer *writer) {
    return writer->own ? writer->own->detail : &NO_DETAIL;
}

/* Whether the leading axes come in the order T, Z, C. */
static bool in_imagej_order(const char *axes) {
    for (const char *letter = "TZC"; *letter; letter++)
        axes += *axes == *letter;
    return *axes == 'Y';
}

/* Whether the first axis counts stacks, such as a microscope's positions. */
static bool holds_series(const gw_image *image) {
    const size_t leading = image->axes[0] == 'I' ? strspn(image->axes + 1, "TZC") : 0;
    const char *page = image->axes + 1 + leading;
    return leading > 0 && (strcmp(page, "YX") == 0 || strcmp(page, "YXS") == 0);
}

gw_tiff_dialect gw_tiff_choose_dialect(const gw_writer *writer, bool big) {
    const gw_image *image = &writer->image;
    const gw_dtype dtype = gw_number_dtype(image->view.dtype);
    const gw_tiff_dialect source = detail_of(writer)->dialect;
    const bool asks_ome = gw_path_ends_with(writer->path, ".ome.tif") ||
                          gw_path_ends_with(writer->path, ".ome.tiff") ||
                          gw_path_ends_with(writer->path, ".ome.btf");
    /* Neither knows an unnamed page; ImageJ takes it for depth, and so does gridwave. */
    const bool named_pages = source != GW_TIFF_PLAIN || asks_ome;
    if (holds_series(image) && named_pages && OME_TYPES[dtype])
        return GW_TIFF_OME;
    const int leading = (int)strspn(image->axes, "TZC");
    const bool as_depth = named_pages && leading == 0 && strchr("I?", image->axes[0]);
    const char *page = image->axes + leading + as_depth;
    bool holds = strcmp(page, "YX") == 0 || strcmp(page, "YXS") == 0 ||
                 (as_depth && strcmp(page, "??") == 0);
    for (int axis = 0; axis < leading && !named_pages; axis++)
        holds &= image->view.shape[axis] > 1; /* they would lose an axis of length 1 */
    if (!holds || (leading == 0 && !named_pages))
        return GW_TIFF_PLAIN;

    const int64_t samples = gw_image_extent(image, 'S');
    const bool imagej_type = samples == 1 ? dtype == GW_UINT8 || dtype == GW_UINT16 ||
                                                dtype == GW_INT16 || dtype == GW_FLOAT32
                                          : samples == 3 && dtype == GW_UINT8;
    if (imagej_type && !big && !asks_ome && source != GW_TIFF_OME &&
        (as_depth || in_imagej_order(image->axes)))
        return GW_TIFF_IMAGEJ;
    return OME_TYPES[dtype] ? GW_TIFF_OME : GW_TIFF_PLAIN;
}

/* ImageJ applies it to the stored integers, so it holds only while they are what they were. */
static bool keeps_calibration(const gw_writer *writer) {
    return writer->image.view.dtype == detail_of(writer)->dtype && !writer->options.rescaled &&
           !writer->options.filtered;
}

static void describe_imagej(FILE *text, const gw_image *image, const gw_writer *writer) {
    static const char *const COUNTS[] = {"channels", "slices", "frames"};
    static const char *const UNITS[] = {"unit", "yunit", "zunit"};
    const gw_tiff_detail *detail = detail_of(writer);
    long long sizes[3];
    for (int i = 0; i < 3; i++)
        sizes[i] = gw_image_extent(image, "CZT"[i]);
    (void)fprintf(text, "ImageJ=1.11a\nimages=%lld\n", sizes[0] * sizes[1] * sizes[2]);
    for (int i = 0; i < 3; i++)
        if (sizes[i] > 1)
            (void)fprintf(text, "%s=%lld\n", COUNTS[i], sizes[i]);
    if ((sizes[0] > 1) + (sizes[1] > 1) + (sizes[2] > 1) > 1)
        (void)fputs("hyperstack=true\n", text);
    if (sizes[0] > 1)
        (void)fprintf(text, "mode=%s\n", detail->mode[0] ? detail->mode : "grayscale");
    if (!writer->own || detail->dialect != GW_TIFF_IMAGEJ)
        return;
    const double *pixel_size = writer->own->pixel_size;
    /* With a unit and no resolution, ImageJ would measure in pixels and call them microns. */
    for (int axis = 0; axis < GW_SIZES && pixel_size[GW_SIZE_X] > 0; axis++)
        if (detail->units[axis][0])
            (void)fprintf(text, "%s=%s\n", UNITS[axis], detail->units[axis]);
    if (sizes[1] > 1 && pixel_size[GW_SIZE_Z] > 0)
        (void)fprintf(text, "spacing=%.15g\n", pixel_size[GW_SIZE_Z]);
    if (detail->interval > 0)
        (void)fprintf(text, "finterval=%.15g\n", detail->interval);
    if (detail->time_unit[0])
        (void)fprintf(text, "tunit=%s\n", detail->time_unit);
    for (int axis = 0; axis < GW_SIZES; axis++)
        if (detail->origin[axis] != 0)
            (void)fprintf(text, "%corigin=%.15g\n", "xyz"[axis], detail -> origin[axis]);
    if (keeps_calibration(writer))
        (void)fputs(detail->calibration, text);
}

static void put_attribute(FILE *text, const char *name, const char *suffix, const char *value) {
    if (!*value)
        return;
    (void)fprintf(text, " %s%s=\"", name, suffix);
    for (; *value; value++)
        (void)fprintf(text, strchr("\"&<>\t\r\n", *value) ? "&#%d;" : "%c", *value);
    (void)fputc('"', text);
}

/* A measure whose unit is NULL is left out. */
static void put_measure(FILE *text, const char *name, double value, const char *unit) {
    if (value <= 0 || !unit)
        return;
    (void)fprintf(text, " %s=\"%.15g\"", name, value);
    put_attribute(text, name, "Unit", unit);
}

/* ImageJ spells a unit its own way, and OME takes only symbols. NULL if there is none. */
static const char *ome_symbol(const gw_tiff_detail *detail, const char *unit) {
    static const char *const SPELLINGS[][2] = {
        {"micron", "µm"}, {"microns", "µm"}, {"um", "µm"},   {"\\u00B5m", "µm"},
        {"µm", "µm"},     {"nm", "nm"},      {"mm", "mm"},   {"cm", "cm"},
        {"m", "m"},       {"inch", "in"},    {"sec", "s"},   {"s", "s"},
        {"ms", "ms"},     {"msec", "ms"},    {"min", "min"}, {"hr", "h"}};
    for (int i = 0; i < GW_COUNT_OF(SPELLINGS) && detail->dialect != GW_TIFF_OME; i++)
        if (strcmp(unit, SPELLINGS[i][0]) == 0)
            return SPELLINGS[i][1];
    return detail->dialect == GW_TIFF_OME ? unit : NULL;
}

static const char *ome_length_unit(const gw_tiff_detail *detail, int axis) {
    const bool own = detail->units[axis][0] || detail->dialect == GW_TIFF_OME;
    return ome_symbol(detail, detail->units[own ? axis : GW_SIZE_X]);
}

/* Both mean seconds by none. */
static const char *ome_time_unit(const gw_tiff_detail *detail) {
    return detail->time_unit[0] ? ome_symbol(detail, detail->time_unit) : "";
}

static void describe_ome_series(FILE *text, const gw_image *image, const gw_writer *writer,
                                long long series) {
    static const char *const SIZES[] = {"PhysicalSizeX", "PhysicalSizeY", "PhysicalSizeZ"};
    const gw_tiff_detail *detail = detail_of(writer);
    char order[6] = "XY"; /* fastest first */
    for (int axis = gw_image_find_axis(image, 'Y') - 1; axis >= holds_series(image); axis--)
        order[strlen(order)] = image->axes[axis];
    for (const char *letter = "CZT"; *letter; letter++)
        if (!strchr(order, *letter))
            order[strlen(order)] = *letter;
    const long long samples = gw_image_extent(image, 'S'), channels = gw_image_extent(image, 'C');
    (void)fprintf(text,
                  "<Image ID=\"Image:%lld\"><Pixels ID=\"Pixels:%lld\" DimensionOrder=\"%s\" "
                  "Type=\"%s\" BigEndian=\"false\"",
                  series, series, order, OME_TYPES[gw_standard_dtype(image->view.dtype)]);
    for (const char *letter = order; *letter; letter++)
        (void)fprintf(text, " Size%c=\"%lld\"", *letter,
                      gw_image_extent(image, *letter) * (*letter == 'C' ? samples : 1));
    for (int axis = 0; axis < GW_SIZES && writer->own; axis++)
        put_measure(text, SIZES[axis], writer->own->pixel_size[axis],
                    ome_length_unit(detail, axis));
    put_measure(text, "TimeIncrement", detail->interval, ome_time_unit(detail));
    (void)fputs(">", text);
    for (long long channel = 0; channel < channels; channel++) {
        (void)fprintf(text, "<Channel ID=\"Channel:%lld:%lld\" SamplesPerPixel=\"%lld\"", series,
                      channel, samples);
        if (channel < GW_TIFF_NAMED_CHANNELS)
            put_attribute(text, "Name", "", detail->channels[channel]);
        (void)fputs("/>", text);
    }
    const long long planes = channels * gw_image_extent(image, 'Z') * gw_image_extent(image, 'T');
    (void)fprintf(text, "<TiffData IFD=\"%lld\" PlaneCount=\"%lld\"/></Pixels></Image>",
                  series * planes, planes);
}

static void describe_ome(FILE *text, const gw_image *image, const gw_writer *writer) {
    (void)fputs("<?xml version=\"1.0\" encoding=\"UTF-8\"?><OME "
                "xmlns=\"http://www.openmicroscopy.org/Schemas/OME/2016-06\" Creator=\"gridwave\">",
                text);
    for (int64_t series = 0; series < gw_image_extent(image, 'I'); series++)
        describe_ome_series(text, image, writer, series);
    (void)fputs("</OME>", text);
}

static void describe_json(FILE *text, const gw_image *image) {
    (void)fputs("{\"shape\": [", text);
    for (int axis = 0; axis < image->view.ndim; axis++)
        (void)fprintf(text, "%s%lld", axis ? ", " : "", (long long)image->view.shape[axis]);
    (void)fputs("], \"axes\": \"", text);
    for (const char *letter = image->axes; *letter; letter++)
        (void)fputc(*letter == '?' ? 'Q' : *letter, text);
    (void)fputs("\"}", text);
}

/* What the source's dialect held, and this one cannot. */
static void list_losses(gw_writer *writer, gw_tiff_dialect dialect) {
    const gw_tiff_detail *detail = detail_of(writer);
    const double *sizes = writer->own->pixel_size, *origin = detail->origin;
    const bool plain = dialect == GW_TIFF_PLAIN, ome = dialect == GW_TIFF_OME;
    const bool measured = detail->dialect == GW_TIFF_OME || detail->units[GW_SIZE_X][0];
    for (int axis = 0; axis < GW_SIZES; axis++) {
        if (sizes[axis] > 0 && (measured || axis == GW_SIZE_Z) &&
            (plain || (ome && !ome_length_unit(detail, axis))))
            gw_list_add_once(&writer->lost, "the pixel size");
        if (origin[axis] != 0 && (plain || ome))
            gw_list_add_once(&writer->lost, GW_TIFF_ORIGIN);
    }
    if (detail->interval > 0 && (plain || (ome && !ome_time_unit(detail))))
        gw_list_add(&writer->lost, GW_TIFF_INTERVAL);
    if (detail->channels[0][0] && !ome)
        gw_list_add(&writer->lost, GW_TIFF_CHANNELS);
    if (detail->calibration[0] && (plain || ome || !keeps_calibration(writer)))
        gw_list_add(&writer->lost, GW_TIFF_CALIBRATION);
}

gw_status gw_tiff_describe(gw_writer *writer, gw_tiff_dialect dialect, char **description) {
    if (writer->own)
        list_losses(writer, dialect);
    size_t bytes;
    *description = NULL;
    FILE *text = gw_text_open(description, &bytes);
    if (!text)
        return GW_FAIL(GW_ERROR_MEMORY, "out of memory");
    gw_image image = writer->image;
    if (dialect != GW_TIFF_PLAIN && strchr("I?", image.axes[0]) && !holds_series(&image))
        memcpy(image.axes, "ZYX", 3);
    if (dialect == GW_TIFF_IMAGEJ)
        describe_imagej(text, &image, writer);
    else if (dialect == GW_TIFF_OME)
        describe_ome(text, &image, writer);
    else
        describe_json(text, &image);
    if (gw_text_close(text, description, &bytes))
        return GW_OK;
    free(*description);
    *description = NULL;
    return GW_FAIL(GW_ERROR_MEMORY, "out of memory");
}

/* OME's unit is the micrometre unless it says otherwise. */
void gw_tiff_spacing(const gw_metadata *metadata, int axis, gw_spacing *spacing) {
    const gw_tiff_detail *detail = metadata->detail;
    const char *letters = "XYZI", *letter = strchr(letters, metadata->axes[axis]);
    const int which = letter ? (int)gw_min(letter - letters, GW_SIZE_Z) : GW_SIZE_X;
    const char *unit = ome_length_unit(detail, which);
    if (!unit)
        unit = detail->units[detail->units[which][0] ? which : GW_SIZE_X];
    if (!*unit && detail->dialect == GW_TIFF_OME)
        unit = "µm";
    if (!*unit && metadata->resolution_unit == RESUNIT_CENTIMETER)
        unit = "cm";
    if (!letter || !*unit)
        return;
    spacing->size = metadata->pixel_size[which];
    (void)snprintf(spacing->unit, sizeof spacing->unit, "%.31s", unit);
}
