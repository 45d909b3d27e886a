#include "arrays.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    MOST_VALUES = 1 << 18
};

void fuzz_require(bool condition) {
    if (condition)
        return;
    (void)fprintf(stderr, "a property failed; the last error was: %s\n", gw_last_error());
    abort();
}

void fuzz_take_choice(const uint8_t *data, size_t *size, fuzz_choice *choice) {
    *choice = (fuzz_choice){.options.size = sizeof choice->options};
    const uint8_t *mark = memmem(data, *size, "@@@", 3);
    if (!mark)
        return;
    const size_t left = data + *size - (mark + 3);
    memcpy(choice->text, mark + 3, left < sizeof choice->text ? left : sizeof choice->text - 1);
    *size = mark - data;
    char *rest = choice->text;
    (void)gw_crop_parse(strsep(&rest, "\n"), &choice->options.crop); /* or there is none */
    choice->options.part = strsep(&rest, "\n");
    choice->options.layout = rest;
}

static void change_geometry(gw_image *image, size_t choice) {
    static const double MATRICES[][6] = {{1, 0, 2.5, 0, 1, -3},
                                         {2, 0, 0.5, 0, 2, 0.5},
                                         {0.8, 0.6, 1, -0.6, 0.8, 2},
                                         {1, 1, 0, 1, 1, 0}};
    const gw_axes axes = {2, {-2, -1}};
    const char *dropped;
    if (image->view.ndim >= 2)
        fuzz_require(gw_image_warp_metadata(image, &axes, choice < 4 ? MATRICES[choice] : NULL, 2,
                                            &dropped) == GW_OK);
}

static void write_and_read_back(const gw_image *image, bool compress) {
    static const char *const NAMES[][2] = {
        {"NPY", "out.npy"},   {"TIFF", "out.tif"},  {"PNG", "out.png"},   {"PNM", "out.pnm"},
        {"FITS", "out.fits"}, {"NIfTI", "out.nii"}, {"SEG-Y", "out.sgy"}, {"JPEG", "out.png"},
        {"MRC", "out.mrc"},   {"HDF5", "out.h5"}};
    for (size_t i = 0; i < sizeof NAMES / sizeof *NAMES; i++) {
        if (strcmp(NAMES[i][0], gw_image_format(image)) != 0)
            continue;
        gw_image again;
        const gw_write_options options = {.size = sizeof options,
                                          .history = "fuzz",
                                          .compress = compress && !strcmp(NAMES[i][0], "HDF5")};
        fuzz_require(gw_image_write(NAMES[i][1], image, &options) == GW_OK);
        fuzz_require(gw_image_read(NAMES[i][1], NULL, &again) == GW_OK);
        const gw_view *view = &image->view;
        /* MRC widens unsigned bytes. */
        const bool widened =
            !strcmp(NAMES[i][0], "MRC") && view->dtype == GW_UINT8 && again.view.dtype == GW_UINT16;
        fuzz_require((again.view.dtype == view->dtype || widened) &&
                     gw_view_count(&again.view) == gw_view_count(view));
        /* A bool's byte may be anything but 0, and a TIFF's samples may have moved last. */
        const char *samples = strchr(image->axes, 'S');
        fuzz_require(view->dtype == GW_BOOL || widened || (samples && samples[1]) ||
                     memcmp(again.view.data, view->data,
                            gw_view_count(view) * gw_dtype_size(view->dtype)) == 0);
        gw_image_free(&again);
        unlink(NAMES[i][1]);
    }
}

/* The cell at this index in C order, counted from `start`. */
static const char *find_cell(const gw_view *view, const int64_t *start, const int64_t *shape,
                             int64_t index) {
    const char *at = view->data;
    for (int axis = view->ndim - 1; axis >= 0; index /= shape[axis--])
        at += (start[axis] + index % shape[axis]) * view->strides[axis];
    return at;
}

static void require_slice(const gw_image *whole, const gw_image *part) {
    const gw_view *view = &part->view;
    const gw_box box = gw_image_box(part), origin = {0};
    const size_t bytes = gw_dtype_size(view->dtype);
    const size_t flip = view->swapped ? bytes / (gw_dtype_is_complex(view->dtype) ? 2 : 1) - 1 : 0;
    fuzz_require(view->dtype == whole->view.dtype && view->ndim == whole->view.ndim);
    for (int64_t i = 0; i < gw_view_count(view); i++) {
        const char *got = find_cell(view, origin.start, view->shape, i);
        const char *wanted = find_cell(&whole->view, box.start, view->shape, i);
        for (size_t byte = 0; byte < bytes; byte++)
            fuzz_require(view->dtype == GW_BOOL ? !*got == !*wanted
                                                : got[byte ^ flip] == wanted[byte]);
    }
}

static bool is_small(const gw_read_options *options) {
    gw_image form;
    const bool small = gw_image_read_header(FUZZ_FILE, options, &form) == GW_OK &&
                       gw_view_count(&form.view) <= MOST_VALUES;
    gw_image_free(&form);
    return small;
}

void fuzz_check_file(const fuzz_choice *choice, size_t variant) {
    gw_read_options cropped = choice->options, plain = cropped;
    gw_image whole = {0}, part;
    plain.crop.count = 0;
    cropped.map_bytes = variant / 10 % 2;
    if (!is_small(&plain))
        return;
    const bool sound = gw_image_read(FUZZ_FILE, &plain, &whole) == GW_OK;
    if (is_small(&cropped)) {
        const bool read = gw_image_read(FUZZ_FILE, &cropped, &part) == GW_OK;
        fuzz_require(read || !sound);
        if (sound)
            require_slice(&whole, &part);
        if (read) {
            change_geometry(&part, variant % 5);
            /* A format may rightly refuse some of a pixel's colours. */
            const char *samples = strchr(part.axes, 'S');
            const bool whole_pixels = !samples || !cropped.crop.count ||
                                      (sound && part.view.shape[samples - part.axes] ==
                                                    whole.view.shape[samples - part.axes]);
            if (!gw_image_is_mapped(&part) && !cropped.layout && whole_pixels)
                write_and_read_back(&part, variant / 5 % 2);
        }
        gw_image_free(&part);
    }
    gw_image_free(&whole);
}
