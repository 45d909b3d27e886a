/* What an operation's binding is made of.
 *
 * A bound function takes a gridwave._call.Call and then positional arguments, which it reads in
 * order, one statement each. After a bad argument the readers return zero or NULL, and GWPY_RUN()
 * is false without evaluating its expression, so one test covers them all:
 *
 *     static PyObject *blur_plan(PyObject *Py_UNUSED(module), PyObject *arguments) {
 *         gwpy_call call = gwpy_begin(arguments);
 *         gw_blur_options options = {.size = sizeof options};
 *         const gw_view *like = gwpy_view(&call);
 *         options.fill = gwpy_double(&call, "fill");
 *         gw_blur_plan *plan = NULL;
 *         const bool made =
 *             GWPY_RUN(&call, gw_blur_plan_create(call.context, like, &options, &plan));
 *         return gwpy_plan_new(&call, &blur_kind, plan, made);
 *     }
 */
#ifndef GWPY_BINDING_H
#define GWPY_BINDING_H

#define Py_LIMITED_API 0x030B0000
#include <Python.h>

#include <gridwave/core.h>
#include <stdlib.h>
#include <string.h>

typedef struct gwpy_call {
    gw_context *context;
    gw_call how; /* the stream, and a progress callback that also hears Ctrl-C */
    bool failed; /* an exception is set */

    /* The rest is the binding's own. The objects are borrowed from the arguments. */
    PyObject *arguments, *context_owner, *progress;
    Py_ssize_t next;
    int wait_for; /* the GPU to wait for before returning, or -1 */
    bool reports; /* false for work that is only queued on a GPU */
    struct gwpy_plan_object *plan;
    PyThreadState *thread;
} gwpy_call;

/* ---- Reading arguments ---- */

gwpy_call gwpy_begin(PyObject *arguments);

/* The next argument as it is, borrowed. */
PyObject *gwpy_object(gwpy_call *call);

/* Whether the next argument is other than None. A None is passed over:
 *     const gw_view *mask = gwpy_given(&call) ? gwpy_view(&call) : NULL; */
bool gwpy_given(gwpy_call *call);

/* Whether the next argument is a string. It stays the next. */
bool gwpy_is_text(gwpy_call *call);

/* A View, from Call.input(), Call.table() or Call.output(). A table's `data` is dense doubles. */
const gw_view *gwpy_view(gwpy_call *call);

/* `name` is the argument as the user knows it, for the error. */
bool gwpy_bool(gwpy_call *call, const char *name);
int gwpy_int(gwpy_call *call, const char *name);
int64_t gwpy_int64(gwpy_call *call, const char *name);
double gwpy_double(gwpy_call *call, const char *name);
const char *gwpy_text(gwpy_call *call, const char *name);

/* One number, or a sequence of 1 to `most`. Returns how many. */
int gwpy_int64s(gwpy_call *call, const char *name, int64_t *values, int most);
int gwpy_doubles(gwpy_call *call, const char *name, double *values, int most);

/* None, an axis or a sequence of them. */
gw_axes gwpy_axes(gwpy_call *call);

/* One rule's name, or one for each of `axis_count` axes. */
void gwpy_boundary(gwpy_call *call, int axis_count, gw_boundary rules[GW_MAX_SPATIAL_AXES]);

/* A type's name, or None for GW_DTYPE_DEFAULT. */
gw_dtype gwpy_dtype(gwpy_call *call);

/* ---- Calling the library ---- */

/* Evaluates a quick gw_status expression, such as gw_..._parse(gwpy_text(...), ...), and raises
 * its failure. Is true if all is well so far. */
#define GWPY_CHECK(call, status) (!(call)->failed && gwpy_check(call, status))

/* The same without the GIL, for work: the expression must not touch Python, nor read arguments.
 * A rehearsal, which only learns the shapes of results, skips work on a plan as if it succeeded. */
#define GWPY_RUN(call, status) (gwpy_skips(call) || (gwpy_enter(call) && gwpy_leave(call, status)))

bool gwpy_check(gwpy_call *call, gw_status status);
bool gwpy_skips(const gwpy_call *call);
bool gwpy_enter(gwpy_call *call);
bool gwpy_leave(gwpy_call *call, gw_status status);

/* Raises `type` unless an earlier failure stands. The format is PyErr_Format's. Returns false. */
bool gwpy_fail(gwpy_call *call, PyObject *type, const char *format, ...);

/* ---- Results ---- */

/* None, or NULL for the exception that is set. */
PyObject *gwpy_none(bool succeeded);

PyObject *gwpy_tuple(int count, const int64_t *values);

/* ---- Plans, and other objects that live in a context ---- */

typedef struct gwpy_plan_kind {
    void (*destroy)(void *plan);
    size_t (*workspace_bytes)(const void *plan); /* bounds the cache; NULL if next to nothing */
} gwpy_plan_kind;

/* A Plan that owns `plan` and keeps its context alive. Unless `made`, destroys it and is NULL. */
PyObject *gwpy_plan_new(gwpy_call *call, const gwpy_plan_kind *kind, void *plan, bool made);

/* Reads a Plan argument. GWPY_RUN() then lets one thread at a time use it. */
void *gwpy_plan(gwpy_call *call, const gwpy_plan_kind *kind);

#endif
