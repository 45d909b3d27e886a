/* libhdf5, loaded when an HDF5 file is first met: with the network libraries that it drags in,
 * loading it takes longer than all the rest of a small command. */
#include "io/hdf5/codec.h"
#include "platform/libraries.h"

#include <pthread.h>

#define QUOTED(text) #text
#define LOAD(name)                                                                                 \
    loaded = loaded && (h5->name = (__typeof__(name) *)gw_library_find(h5->library, QUOTED(name)));

static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER;

static herr_t take_innermost(unsigned depth, const H5E_error2_t *error, void *data) {
    gw_hdf5 *h5 = data;
    if (depth == 0 && error->desc)
        (void)snprintf(h5->cause, sizeof h5->cause, "%s", error->desc);
    for (char *at = h5->cause; *at; at++)
        *at = (char)((unsigned char)*at < ' ' ? ' ' : *at);
    return 0;
}

/* The next call clears the stack of errors, so it is read at once. */
static herr_t keep_cause(hid_t stack, void *data) {
    gw_hdf5 *h5 = data;
    return h5->cause[0] ? 0 : h5->H5Ewalk2(stack, H5E_WALK_UPWARD, take_innermost, h5);
}

bool gw_hdf5_silence(gw_hdf5 *h5) {
    return h5->H5Eset_auto2(H5E_DEFAULT, keep_cause, h5) >= 0;
}

gw_status gw_hdf5_enter(gw_hdf5 *h5) {
    h5->library = gw_library_open(GW_HDF5_SONAME);
    bool loaded = h5->library != NULL;
    GW_HDF5_CALLS(LOAD)
    if (!loaded)
        return GW_BAD_FILE("HDF5 files need libhdf5: %s", gw_library_failure());
    h5->locked = pthread_mutex_lock(&turn) == 0;
    h5->silenced = h5->H5open() >= 0 &&
                   h5->H5Eget_auto2(H5E_DEFAULT, &h5->printer, &h5->printer_data) >= 0 &&
                   gw_hdf5_silence(h5);
    return h5->silenced ? GW_OK : GW_BAD_FILE("libhdf5 could not be started");
}

void gw_hdf5_leave(gw_hdf5 *h5) {
    gw_hdf5_release(h5, 0);
    if (h5->silenced)
        h5->H5Eset_auto2(H5E_DEFAULT, h5->printer, h5->printer_data);
    if (h5->locked)
        pthread_mutex_unlock(&turn);
}

hid_t gw_hdf5_hold(gw_hdf5 *h5, hid_t id) {
    if (id >= 0 && h5->held_count < GW_HDF5_MOST_HELD)
        return h5->held[h5->held_count++] = id;
    if (id >= 0)
        h5->H5Idec_ref(id);
    return H5I_INVALID_HID;
}

void gw_hdf5_release(gw_hdf5 *h5, int held_count) {
    while (h5->held_count > held_count)
        h5->H5Idec_ref(h5->held[--h5->held_count]);
}

hid_t gw_hdf5_constant(const gw_hdf5 *h5, const char *name) {
    const hid_t *id = gw_library_find(h5->library, name);
    return id ? *id : H5I_INVALID_HID;
}

gw_status gw_hdf5_failure(gw_hdf5 *h5) {
    return GW_BAD_FILE("is cut off, damaged or beyond libhdf5: %s",
                       h5->cause[0] ? h5->cause : "it gives no cause");
}

static hid_t standard_type(const gw_hdf5 *h5, gw_dtype dtype, bool big_endian) {
    const char kind = gw_dtype_name(dtype)[0];
    char name[32];
    (void)snprintf(name, sizeof name, "H5T_%s%d%cE_g",
                   kind == 'f'   ? "IEEE_F"
                   : kind == 'u' ? "STD_U"
                                 : "STD_I",
                   8 * (int)gw_dtype_size(dtype), big_endian ? 'B' : 'L');
    return gw_hdf5_constant(h5, name);
}

hid_t gw_hdf5_make_type(gw_hdf5 *h5, gw_dtype dtype, bool big_endian) {
    const size_t size = gw_dtype_size(dtype);
    hid_t type;
    bool made = true;
    if (gw_dtype_is_complex(dtype)) {
        const hid_t part = standard_type(h5, gw_dtype_part(dtype), big_endian);
        type = gw_hdf5_hold(h5, h5->H5Tcreate(H5T_COMPOUND, size));
        made =
            h5->H5Tinsert(type, "r", 0, part) >= 0 && h5->H5Tinsert(type, "i", size / 2, part) >= 0;
    } else if (dtype == GW_BOOL) {
        type = gw_hdf5_hold(h5, h5->H5Tcreate(H5T_ENUM, size));
        made = h5->H5Tenum_insert(type, "FALSE", &(int8_t){0}) >= 0 &&
               h5->H5Tenum_insert(type, "TRUE", &(int8_t){1}) >= 0;
    } else if (dtype == GW_FLOAT16) { /* the sign's bit, then the exponent's and the fraction's */
        type = gw_hdf5_hold(h5, h5->H5Tcopy(standard_type(h5, GW_FLOAT32, big_endian)));
        made = h5->H5Tset_fields(type, 15, 10, 5, 0, 10) >= 0 && h5->H5Tset_size(type, size) >= 0 &&
               h5->H5Tset_ebias(type, 15) >= 0;
    } else {
        type = gw_hdf5_hold(h5, h5->H5Tcopy(standard_type(h5, dtype, big_endian)));
    }
    return made ? type : H5I_INVALID_HID;
}
