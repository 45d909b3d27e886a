/* The table of formats. The sniffers are here so that a format left out is still known by name. */
#include "io/mrc/mrc.h"
#include "io/nifti/nifti.h"
#include "io/segy/segy.h"

#include <ctype.h>
#include <string.h>

#define STARTS_WITH(reader, magic) (memcmp((reader)->head, magic, sizeof(magic) - 1) == 0)

static const gw_format *find_by_extension(const char *path);

static bool sniff_npy(const gw_reader *reader) {
    return STARTS_WITH(reader, "\x93NUMPY");
}

static bool sniff_tiff(const gw_reader *reader) {
    return STARTS_WITH(reader, "II*\0") || STARTS_WITH(reader, "MM\0*") ||
           STARTS_WITH(reader, "II+\0") || STARTS_WITH(reader, "MM\0+");
}

static bool sniff_png(const gw_reader *reader) {
    return STARTS_WITH(reader, "\x89PNG");
}

static bool sniff_jpeg(const gw_reader *reader) {
    return STARTS_WITH(reader, "\xFF\xD8\xFF");
}

static bool sniff_fits(const gw_reader *reader) {
    return STARTS_WITH(reader, "SIMPLE  =");
}

/* A block of the user's, such as MATLAB's own header, may come first. */
static bool sniff_hdf5(const gw_reader *reader) {
    for (int at = 0; at < GW_HEAD_BYTES; at = at ? 2 * at : 512)
        if (memcmp(reader->head + at, "\x89HDF\r\n\x1A\n", 8) == 0)
            return true;
    return false;
}

/* MRC's mark lies where NIfTI has free text and numbers, so NIfTI's own marks overrule it. */
static bool sniff_mrc(const gw_reader *reader) {
    const gw_format *named = find_by_extension(reader->path);
    return !gw_nifti_has_mark(reader) &&
           gw_mrc_sniff(reader, named && named->codec == &gw_mrc_codec);
}

static bool sniff_nifti(const gw_reader *reader) {
    char header[GW_PATH_BYTES];
    return gw_nifti_has_header(reader) ||
           gw_path_find_partner(reader->path, ".img", ".hdr", header);
}

/* A file named as another format is more likely a damaged one than a table. */
static bool sniff_text(const gw_reader *reader) {
    const gw_format *named = find_by_extension(reader->path);
    if (named && named->codec != &gw_text_codec)
        return false;
    if (STARTS_WITH(reader, "\xFF\xFE") || STARTS_WITH(reader, "\xFE\xFF"))
        return named || reader->head[2] == 0 || reader->head[3] == 0;
    for (int64_t i = 0; i < reader->head_bytes; i++)
        if (reader->head[i] < '\t')
            return false;
    return reader->head_bytes > 0;
}

/* A table's first label may be P1 too, but then more follows on the line. */
static bool sniff_pnm(const gw_reader *reader) {
    const uint8_t *head = reader->head;
    return head[0] == 'P' && head[1] >= '1' && head[1] <= '6' &&
           (isspace(head[2]) || head[2] == '#') && !(isblank(head[2]) && sniff_text(reader));
}

/* In the order they are tried: those with a signature first. */
static const gw_format FORMATS[] = {
    {"raw", {".raw", ".bin"}, NULL, &gw_raw_codec, NULL, false},
    {"NPY", {".npy"}, sniff_npy, &gw_npy_codec, NULL, false},
    {"TIFF",
     {".tif", ".tiff", ".btf"},
     sniff_tiff,
     GW_WITH_TIFF ? &gw_tiff_codec : NULL,
     "libtiff and expat",
     false},
    {"PNG", {".png"}, sniff_png, GW_WITH_PNG ? &gw_png_codec : NULL, "libpng", false},
    {"JPEG",
     {".jpg", ".jpeg"},
     sniff_jpeg,
     GW_WITH_JPEG ? &gw_jpeg_codec : NULL,
     "libjpeg-turbo",
     false},
    {"FITS",
     {".fits", ".fit", ".fts", ".fits.gz"},
     sniff_fits,
     GW_WITH_FITS ? &gw_fits_codec : NULL,
     "cfitsio",
     true},
    {"HDF5",
     {".h5", ".hdf5", ".hdf"},
     sniff_hdf5,
     GW_WITH_HDF5 ? &gw_hdf5_codec : NULL,
     "libhdf5 and libdeflate",
     false},
    {"MRC",
     {".mrc", ".mrcs", ".map", ".ccp4", ".rec", ".st", ".ali", ".mrc.gz", ".map.gz"},
     sniff_mrc,
     &gw_mrc_codec,
     NULL,
     true},
    {"NIfTI",
     {".nii", ".nii.gz"},
     sniff_nifti,
     GW_WITH_NIFTI ? &gw_nifti_codec : NULL,
     "nifti_clib",
     true},
    {"PNM", {".pnm", ".pgm", ".ppm", ".pbm"}, sniff_pnm, &gw_pnm_codec, NULL, false},
    {"SEG-Y", {".sgy", ".segy"}, gw_segy_sniff, &gw_segy_codec, NULL, false},
    {"text", {".csv", ".tsv", ".txt"}, sniff_text, &gw_text_codec, NULL, false},
};

static const gw_format *const RAW = FORMATS;
static const gw_format *const END = FORMATS + sizeof FORMATS / sizeof *FORMATS;

static gw_status require_built(const gw_format *format, gw_status status) {
    if (format->codec)
        return GW_OK;
    return GW_FAIL(status, "%s files are left out of this build; build with %s", format->name,
                   format->library);
}

static const gw_format *find_by_extension(const char *path) {
    for (const gw_format *format = FORMATS; format < END; format++)
        for (const char *const *extension = format->extensions; *extension; extension++)
            if (gw_path_ends_with(path, *extension))
                return format;
    return NULL;
}

static gw_status refuse_unknown(const gw_reader *reader) {
    const gw_format *named = find_by_extension(reader->path);
    if (reader->head_bytes == 0)
        return GW_BAD_FILE("is empty");
    if (STARTS_WITH(reader, "PK\3\4"))
        return GW_BAD_FILE("is a ZIP archive, as .npz and .xlsx files are; save the array as .npy "
                           "or the sheet as .csv");
    if (named && named != RAW)
        return GW_BAD_FILE("is named as a %s file, but is cut off, damaged or something else",
                           named->name);
    return GW_BAD_FILE("is in no format that gridwave knows; if it has no header, give its shape "
                       "and type (--raw-shape, --raw-dtype)");
}

gw_status gw_format_for_reading(const gw_reader *reader, const gw_format **format) {
    *format = RAW;
    if (reader->options.raw_ndim != 0)
        return GW_OK;
    while (*format < END && !((*format)->sniff && (*format)->sniff(reader)))
        ++*format;
    if (*format == END)
        return refuse_unknown(reader);
    if (reader->source.gzip && !(*format)->gzip)
        return GW_BAD_FILE("is a %s file inside gzip; unpack it first", (*format)->name);
    return require_built(*format, GW_ERROR_FILE);
}

gw_status gw_format_for_writing(const char *path, const gw_format **format) {
    *format = find_by_extension(path);
    if (*format && gw_path_ends_with(path, ".gz") && !GW_WITH_GZIP)
        return GW_FAIL(GW_ERROR_VALUE, "gzip files are left out of this build; build with zlib");
    if (*format)
        return require_built(*format, GW_ERROR_VALUE);
    gw_error_set(GW_ERROR_VALUE, "the extension names no format; use one of");
    for (const gw_format *known = FORMATS; known < END; known++)
        if (known->codec)
            gw_error_set(GW_ERROR_VALUE, "%s %s", gw_last_error(), known->extensions[0]);
    return GW_ERROR_VALUE;
}
