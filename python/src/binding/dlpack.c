/* Reading DLPack capsules, legacy and versioned. The structs follow the DLPack 1 ABI.
 *
 * A capsule is held rather than consumed, so its own destructor hands the array back. */
#include "binding/internal.h"

enum {
    DEVICE_CPU = 1,
    DEVICE_CUDA = 2,
    DEVICE_CUDA_PINNED = 3,
    DEVICE_CUDA_MANAGED = 13,
    FLAG_READ_ONLY = 1,
    FLAG_COPIED = 2
};

/* A legacy capsule points to a struct that starts with this. */
typedef struct dl_tensor {
    void *data;
    int32_t device_type, device_index;
    int32_t ndim;
    uint8_t type_code, bits;
    uint16_t lanes;
    int64_t *shape;
    int64_t *strides; /* elements; NULL for C order */
    uint64_t byte_offset;
} dl_tensor;

typedef struct dl_versioned {
    uint32_t major, minor;
    void *manager;
    void (*deleter)(struct dl_versioned *self);
    uint64_t flags;
    dl_tensor tensor;
} dl_versioned;

static bool read_device(const dl_tensor *tensor, const char *name, gw_device *device) {
    if (tensor->device_type == DEVICE_CPU || tensor->device_type == DEVICE_CUDA_PINNED) {
        *device = (gw_device){GW_DEVICE_CPU, 0};
    } else if (tensor->device_type == DEVICE_CUDA || tensor->device_type == DEVICE_CUDA_MANAGED) {
        *device = (gw_device){GW_DEVICE_CUDA, tensor->device_index};
    } else {
        PyErr_Format(PyExc_TypeError, "%s is on DLPack device type %d; use the CPU or a CUDA GPU",
                     name, tensor->device_type);
        return false;
    }
    return true;
}

static bool read_tensor(const dl_tensor *tensor, const char *name, gw_view *view) {
    static const char kinds[] = "iuf-bcb"; /* by type code */
    const bool plain =
        tensor->lanes == 1 && tensor->bits % 8 == 0 && tensor->type_code < sizeof kinds;
    const size_t bytes = tensor->bits / 8;
    if (!gwpy_view_set_form(view, name, kinds[plain ? tensor->type_code : sizeof kinds - 1], bytes,
                            tensor->ndim))
        return false;
    const void *data = (const void *)((uintptr_t)tensor->data + tensor->byte_offset);
    *view = gw_view_dense(data, view->dtype, tensor->ndim, tensor->shape);
    /* Unsigned, because CuPy exports a negative stride as 2^64 / bytes less its size. */
    for (int axis = 0; tensor->strides && axis < view->ndim; axis++)
        view->strides[axis] = (int64_t)((uint64_t)tensor->strides[axis] * bytes);
    return read_device(tensor, name, &view->device);
}

bool gwpy_view_from_dlpack(gwpy_view_object *self, const char *name, PyObject *capsule) {
    self->owner = Py_NewRef(capsule);
    if (PyCapsule_IsValid(capsule, "dltensor")) {
        self->writable = true;
        return read_tensor(PyCapsule_GetPointer(capsule, "dltensor"), name, &self->view);
    }
    const dl_versioned *versioned = PyCapsule_GetPointer(capsule, "dltensor_versioned");
    if (!versioned || versioned->major != 1) {
        PyErr_Format(PyExc_TypeError, "%s did not export an unused capsule of DLPack 0 or 1", name);
        return false;
    }
    self->writable = !(versioned->flags & (FLAG_READ_ONLY | FLAG_COPIED));
    return read_tensor(&versioned->tensor, name, &self->view);
}
