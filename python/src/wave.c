/* The binding of wave.h. */
#include "binding/binding.h"

#include <errno.h>
#include <gridwave/wave.h>
#include <unistd.h>

static void destroy(void *wave) {
    gw_wave_destroy(wave);
}

static void destroy_batch(void *batch) {
    gw_wave_batch_destroy(batch);
}

static const gwpy_plan_kind kind = {destroy, NULL}, batch_kind = {destroy_batch, NULL};

/* ---- Setting up ---- */

static const gw_view *optional_view(gwpy_call *call) {
    return gwpy_given(call) ? gwpy_view(call) : NULL;
}

/* What a shot and its options point into. */
typedef struct held {
    int64_t absorb[2 * GW_MAX_SPATIAL_AXES];
    double power, band[2], map_window[2];
    gw_wave_transducer *transducers[2];
} held;

static PyObject *release(held *kept, PyObject *result) {
    free(kept->transducers[0]);
    free(kept->transducers[1]);
    return result;
}

/* None, or a table with a row for each position: the kind, the diameter, then three vectors. */
static gw_wave_transducer *read_transducers(gwpy_call *call) {
    enum {
        COLUMNS = 2 + 3 * GW_MAX_SPATIAL_AXES
    };
    const gw_view *table = optional_view(call);
    if (!table)
        return NULL;
    const int64_t count = gw_view_count(table) / COLUMNS;
    gw_wave_transducer *list = calloc(count + 1, sizeof *list);
    if (!list)
        gwpy_fail(call, PyExc_MemoryError, "out of memory for transducers");
    for (int64_t i = 0; list && i < count; i++) {
        const double *row = (const double *)table->data + i * COLUMNS;
        list[i].kind = (gw_wave_transducer_kind)row[0];
        list[i].diameter = row[1];
        memcpy(list[i].towards, row + 2, sizeof list[i].towards);
        memcpy(list[i].sides, row + 2 + GW_MAX_SPATIAL_AXES, sizeof list[i].sides);
    }
    return list;
}

static gw_wave_shot read_shot(gwpy_call *call, held *kept) {
    gw_wave_shot shot = {.size = sizeof shot};
    shot.sources = gwpy_view(call);
    shot.source_transducers = kept->transducers[0] = read_transducers(call);
    shot.receivers = optional_view(call);
    shot.receiver_transducers = kept->transducers[1] = read_transducers(call);
    shot.wavelet = gwpy_view(call);
    shot.delays = optional_view(call);
    shot.snapshots = optional_view(call);
    shot.snapshot_every = gwpy_given(call) ? gwpy_int64(call, "snapshot_every") : 0;
    return shot;
}

/* A velocity with a wrong number of axes is left for the library to refuse. */
static bool is_model(int ndim) {
    return ndim == 2 || ndim == 3;
}

static void read_per_axis(gwpy_call *call, const char *name, int ndim, double *values) {
    const int count = gwpy_doubles(call, name, values, GW_MAX_SPATIAL_AXES);
    if (count > 1 && count != ndim && is_model(ndim))
        gwpy_fail(call, PyExc_ValueError, "%s has %d values; give one, or one for each of %d axes",
                  name, count, ndim);
    for (int axis = count; axis < GW_MAX_SPATIAL_AXES; axis++)
        values[axis] = values[0];
}

/* One number, or the pairs one after another. */
static void read_absorb(gwpy_call *call, int64_t cells[2 * GW_MAX_SPATIAL_AXES]) {
    for (int i = gwpy_int64s(call, "absorb", cells, 2 * GW_MAX_SPATIAL_AXES);
         i < 2 * GW_MAX_SPATIAL_AXES; i++)
        cells[i] = cells[0];
}

static unsigned read_maps(gwpy_call *call) {
    unsigned maps = 0;
    while (!call->failed && call->next < PyTuple_Size(call->arguments)) {
        gw_wave_map_kind map = 0;
        const char *name = gwpy_text(call, "a map");
        if (GWPY_CHECK(call, gw_wave_map_parse(name, &map)))
            maps |= map;
    }
    return maps;
}

/* None is 0, which the library takes for its default. */
static double read_positive(gwpy_call *call, const char *name, const char *what) {
    if (!gwpy_given(call))
        return 0;
    const double value = gwpy_double(call, name);
    if (value == 0)
        gwpy_fail(call, PyExc_ValueError, "%s is 0; use a positive %s, or None", name, what);
    return value;
}

static const double *read_pair(gwpy_call *call, const char *name, const char *form,
                               double pair[2]) {
    if (!gwpy_given(call))
        return NULL;
    if (gwpy_doubles(call, name, pair, 2) != 2)
        gwpy_fail(call, PyExc_ValueError, "%s has one value; use %s", name, form);
    return pair;
}

static gw_wave_options read_options(gwpy_call *call, held *kept) {
    gw_wave_options options = {
        .size = sizeof options, .absorb = kept->absorb, .power = &kept->power};
    options.density = optional_view(call);
    options.q = optional_view(call);
    options.attenuation = optional_view(call);
    options.frequency = read_positive(call, "frequency", "number of Hz");
    kept->power = gwpy_double(call, "power");
    options.band = read_pair(call, "band", "(low, high) in Hz", kept->band);
    options.map_window = read_pair(call, "map_window", "(start, end) in seconds", kept->map_window);
    const int ndim = gwpy_int(call, "ndim");
    read_per_axis(call, "spacing", ndim, options.spacing);
    read_per_axis(call, "origin", ndim, options.origin);
    options.dt = gwpy_double(call, "dt");
    options.step = read_positive(call, "step", "time");
    options.max_velocity = read_positive(call, "max_velocity", "speed");
    options.order = gwpy_int(call, "order");
    if (options.order == 0)
        gwpy_fail(call, PyExc_ValueError, "order is 0; use an even number from 2 to %d",
                  GW_WAVE_MAX_ORDER);
    read_absorb(call, kept->absorb);
    options.free_surface = gwpy_bool(call, "free_surface");
    options.uncorrected = !gwpy_bool(call, "correct");
    options.dtype = gwpy_dtype(call);
    options.maps = read_maps(call);
    return options;
}

static PyObject *wave_create(PyObject *Py_UNUSED(module), PyObject *arguments) {
    gwpy_call call = gwpy_begin(arguments);
    held kept = {0};
    const gw_view *velocity = gwpy_view(&call);
    const gw_wave_shot shot = read_shot(&call, &kept);
    const gw_wave_options options = read_options(&call, &kept);
    gw_wave_simulation *wave = NULL;
    const bool made =
        GWPY_RUN(&call, gw_wave_create(call.context, velocity, &shot, &options, &call.how, &wave));
    return release(&kept, gwpy_plan_new(&call, &kind, wave, made));
}

static PyObject *wave_start(PyObject *Py_UNUSED(module), PyObject *arguments) {
    gwpy_call call = gwpy_begin(arguments);
    gw_wave_simulation *wave = gwpy_plan(&call, &kind);
    held kept = {0};
    const gw_wave_shot shot = read_shot(&call, &kept);
    return release(&kept, gwpy_none(GWPY_RUN(&call, gw_wave_start(wave, &shot, &call.how))));
}

/* True and a batch, or False and a simulation. */
static const gw_wave_simulation *read_either(gwpy_call *call) {
    return gwpy_bool(call, "batch") ? gw_wave_batch_simulation(gwpy_plan(call, &batch_kind))
                                    : gwpy_plan(call, &kind);
}

static PyObject *wave_describe(PyObject *Py_UNUSED(module), PyObject *arguments) {
    gwpy_call call = gwpy_begin(arguments);
    const gw_wave_simulation *wave = read_either(&call);
    gw_wave_info info = {.size = sizeof info};
    if (!GWPY_RUN(&call, gw_wave_describe(wave, &info)))
        return NULL;
    PyObject *device = info.device.kind == GW_DEVICE_CUDA
                           ? PyUnicode_FromFormat("cuda:%d", info.device.index)
                           : PyUnicode_FromString("cpu");
    return Py_BuildValue(
        "{sN ss sN sN sd sd sL sL sL sL sL sd sd sd sK}", "device", device, "dtype",
        gw_dtype_name(info.dtype), "shape", gwpy_tuple(info.ndim, info.shape), "grid",
        gwpy_tuple(info.ndim, info.grid), "step", info.step, "step_limit", info.step_limit, "steps",
        (long long)info.steps, "steps_done", (long long)info.steps_done, "samples",
        (long long)info.samples, "samples_done", (long long)info.samples_done, "receivers",
        (long long)info.receivers, "peak_frequency", info.peak_frequency, "highest_frequency",
        info.highest_frequency, "cells_per_wavelength", info.cells_per_wavelength, "memory_bytes",
        (unsigned long long)info.memory_bytes);
}

static PyObject *wave_warning(PyObject *Py_UNUSED(module), PyObject *arguments) {
    gwpy_call call = gwpy_begin(arguments);
    const gw_wave_simulation *wave = read_either(&call);
    const int index = gwpy_int(&call, "index");
    return call.failed ? NULL : Py_BuildValue("z", gw_wave_warning(wave, index));
}

/* ---- Running ---- */

static PyObject *wave_advance(PyObject *Py_UNUSED(module), PyObject *arguments) {
    gwpy_call call = gwpy_begin(arguments);
    gw_wave_simulation *wave = gwpy_plan(&call, &kind);
    const int64_t samples = gwpy_given(&call) ? gwpy_int64(&call, "samples") : GW_WAVE_ALL;
    return gwpy_none(GWPY_RUN(&call, gw_wave_advance(wave, samples, &call.how)));
}

typedef gw_status reader(gw_wave_simulation *wave, const gw_view *out, const gw_call *call);

static PyObject *read_into(PyObject *arguments, reader *read) {
    gwpy_call call = gwpy_begin(arguments);
    gw_wave_simulation *wave = gwpy_plan(&call, &kind);
    const gw_view *out = gwpy_view(&call);
    return gwpy_none(GWPY_RUN(&call, read(wave, out, &call.how)));
}

static PyObject *wave_traces(PyObject *Py_UNUSED(module), PyObject *arguments) {
    return read_into(arguments, gw_wave_traces);
}

static PyObject *wave_field(PyObject *Py_UNUSED(module), PyObject *arguments) {
    return read_into(arguments, gw_wave_field);
}

static PyObject *wave_map(PyObject *Py_UNUSED(module), PyObject *arguments) {
    gwpy_call call = gwpy_begin(arguments);
    gw_wave_simulation *wave = gwpy_plan(&call, &kind);
    const gw_view *out = gwpy_view(&call);
    const gw_wave_map_kind map = read_maps(&call);
    return gwpy_none(GWPY_RUN(&call, gw_wave_map(wave, map, out, &call.how)));
}

/* ---- Batches and gradients ---- */

/* An `every` of None makes a batch that only runs forward. */
static PyObject *wave_batch(PyObject *Py_UNUSED(module), PyObject *arguments) {
    gwpy_call call = gwpy_begin(arguments);
    held kept = {0};
    gw_wave_gradient_options gradient = {.size = sizeof gradient};
    gradient.every = gwpy_given(&call) ? gwpy_int64(&call, "every") : 0;
    gradient.memory_bytes = gwpy_given(&call) ? gwpy_int64(&call, "memory") : 0;
    gradient.density = gwpy_bool(&call, "density");
    gradient.loss = gwpy_bool(&call, "loss");
    const gw_view *velocity = gwpy_view(&call);
    const gw_wave_shot shots = read_shot(&call, &kept);
    const gw_wave_options options = read_options(&call, &kept);
    gw_wave_batch *batch = NULL;
    const bool made =
        GWPY_RUN(&call, gw_wave_batch_create(call.context, velocity, &shots, &options,
                                             gradient.every ? &gradient : NULL, &call.how, &batch));
    return release(&kept, gwpy_plan_new(&call, &batch_kind, batch, made));
}

/* Runs forward only, unless it is given observed traces or a cotangent. */
static PyObject *wave_run(PyObject *Py_UNUSED(module), PyObject *arguments) {
    gwpy_call call = gwpy_begin(arguments);
    gw_wave_batch *batch = gwpy_plan(&call, &batch_kind);
    const gw_view *observed = optional_view(&call);
    const gw_view *cotangent = optional_view(&call);
    gw_wave_results results = {.size = sizeof results};
    const gw_view **views[] = {
        &results.traces,  &results.peak,    &results.rms,  &results.illumination, &results.velocity,
        &results.wavelet, &results.density, &results.loss, &results.amplitude,    &results.phase};
    for (size_t i = 0; i < sizeof views / sizeof *views; i++)
        *views[i] = optional_view(&call);
    double sum = 0;
    const bool ran =
        GWPY_RUN(&call, observed    ? gw_wave_gradient(batch, observed, &results, &sum, &call.how)
                        : cotangent ? gw_wave_backward(batch, cotangent, &results, &sum, &call.how)
                                    : gw_wave_forward(batch, &results, &call.how));
    return ran ? PyFloat_FromDouble(sum) : NULL;
}

/* ---- Checkpoints ---- */

typedef struct sink {
    int descriptor, error;
} sink;

static int write_all(void *data, const void *bytes, size_t count) {
    sink *file = data;
    for (size_t done = 0; done < count && !file->error;) {
        const ssize_t written = write(file->descriptor, (const char *)bytes + done, count - done);
        if (written >= 0)
            done += written;
        else if (errno != EINTR)
            file->error = errno;
    }
    return file->error;
}

static PyObject *wave_save(PyObject *Py_UNUSED(module), PyObject *arguments) {
    gwpy_call call = gwpy_begin(arguments);
    gw_wave_simulation *wave = gwpy_plan(&call, &kind);
    sink file = {gwpy_int(&call, "descriptor"), 0};
    const bool saved = GWPY_RUN(&call, gw_wave_save(wave, write_all, &file, &call.how));
    if (!file.error)
        return gwpy_none(saved);
    PyErr_Clear();
    errno = file.error;
    return PyErr_SetFromErrno(PyExc_OSError);
}

/* The checkpoint is a dense array of bytes on the host. */
static PyObject *wave_restore(PyObject *Py_UNUSED(module), PyObject *arguments) {
    gwpy_call call = gwpy_begin(arguments);
    gw_wave_simulation *wave = gwpy_plan(&call, &kind);
    const gw_view *bytes = gwpy_view(&call);
    return gwpy_none(
        GWPY_RUN(&call, gw_wave_restore(wave, bytes->data, gw_view_count(bytes), &call.how)));
}

/* ---- Wavelets ---- */

/* Fills a dense float64 array with the wavelet of this name. A tone burst also has `cycles`. */
static PyObject *wavelet(PyObject *Py_UNUSED(module), PyObject *arguments) {
    gwpy_call call = gwpy_begin(arguments);
    const gw_view *out = gwpy_view(&call);
    const char *name = gwpy_text(&call, "name");
    const double frequency = gwpy_double(&call, "frequency");
    const double dt = gwpy_double(&call, "dt");
    if (call.next == PyTuple_Size(arguments))
        return gwpy_none(GWPY_RUN(&call, (strcmp(name, "tone") ? gw_ricker : gw_tone)(
                                             frequency, dt, gw_view_count(out), out->data)));
    const double cycles = gwpy_double(&call, "cycles");
    return gwpy_none(
        GWPY_RUN(&call, gw_tone_burst(frequency, cycles, dt, gw_view_count(out), out->data)));
}

PyMethodDef gwpy_wave_methods[] = {{"wave_create", wave_create, METH_VARARGS, NULL},
                                   {"wave_start", wave_start, METH_VARARGS, NULL},
                                   {"wave_describe", wave_describe, METH_VARARGS, NULL},
                                   {"wave_warning", wave_warning, METH_VARARGS, NULL},
                                   {"wave_advance", wave_advance, METH_VARARGS, NULL},
                                   {"wave_traces", wave_traces, METH_VARARGS, NULL},
                                   {"wave_field", wave_field, METH_VARARGS, NULL},
                                   {"wave_map", wave_map, METH_VARARGS, NULL},
                                   {"wave_batch", wave_batch, METH_VARARGS, NULL},
                                   {"wave_run", wave_run, METH_VARARGS, NULL},
                                   {"wave_save", wave_save, METH_VARARGS, NULL},
                                   {"wave_restore", wave_restore, METH_VARARGS, NULL},
                                   {"wavelet", wavelet, METH_VARARGS, NULL},
                                   {0}};
