#include "arrays.h"

#include <string.h>

/* A smaller result is copied into NumPy's own memory. */
#define MIN_LENT_BYTES 8192

/* A vector may reach beyond a user's array as far as its pages go, which spares a short row a copy. That is
 * not so where memory is tagged or watched. */
#ifndef __has_feature
#define __has_feature(name) 0
#endif
#if defined(__x86_64__) && !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__) && \
    !__has_feature(address_sanitizer)
#define PAGE_BYTES 4096
#else
#define PAGE_BYTES 1
#endif

static const char BLOCK[] = "graphc block";
static void **numpy;

void gc_set_numpy(PyObject *capsule) {
    int state = py.PyGILState_Ensure();
    numpy = py.PyCapsule_GetPointer(capsule, NULL);
    py.PyGILState_Release(state);
}

int gc_fits(const PyObject *value, const gc_record *record) {
    const ndarray *array = (const ndarray *)value;
    const int layout = NPY_CONTIGUOUS | NPY_ALIGNED;
    if (value->type != numpy[NPY_ARRAY_TYPE] || (intptr_t)array->dtype != record->dtype) return 0;
    return array->rank == record->rank && (array->flags & layout) == layout && gc_has_static_extents(value, record);
}

int gc_has_static_extents(const PyObject *value, const gc_record *record) {
    const ndarray *array = (const ndarray *)value;
    for (int axis = 0; axis < array->rank; axis++)
        if (record->extents[axis] < 0 && ~record->extents[axis] != array->extents[axis]) return 0;
    return 1;
}

int64_t gc_extent_of(const PyObject *value, int64_t axis) {
    const ndarray *array = (const ndarray *)value;
    return value->type == numpy[NPY_ARRAY_TYPE] && axis < array->rank ? array->extents[axis] : -1;
}

int gc_is_exclusive(const PyObject *value) {
    const ndarray *array = (const ndarray *)value;
    if (value->references != 1 || !(array->flags & NPY_WRITEABLE)) return 0;
    return array->base ? py.PyCapsule_IsValid(array->base, BLOCK) : (array->flags & NPY_OWNS_DATA) != 0;
}

int64_t gc_borrow(gc_frame *frame, PyObject *value, const gc_record *record) {
    if (!record->dtype) {
        frame->slots[record->slot] = (gc_slot){.object = value};
        return 0;
    }
    const ndarray *array = (const ndarray *)value;
    int64_t bytes = record->item_size;
    for (int axis = 0; axis < record->rank; axis++) {
        bytes *= array->extents[axis];
        if (record->extents[axis] >= 0) frame->registers[record->extents[axis]] = array->extents[axis];
    }
    uintptr_t low = (uintptr_t)array->data, high = low + bytes;
    if (bytes) low -= low % PAGE_BYTES, high += -high % PAGE_BYTES;
    frame->slots[record->slot] = (gc_slot){array->data, low, high};
    return bytes;
}

static void release_block(PyObject *capsule) { gc_release(py.PyCapsule_GetPointer(capsule, BLOCK)); }

static PyObject *new_array(const gc_record *record, const intptr_t *extents, void *data) {
    py.Py_IncRef((PyObject *)record->dtype);
    return ((npy_new_from_descr)numpy[NPY_NEW_FROM_DESCR])(numpy[NPY_ARRAY_TYPE], (PyObject *)record->dtype,
        (int)record->rank, extents, NULL, data, data ? NPY_WRITEABLE : 0, NULL);
}

/* An array on `block`, which goes back to the allocator when the user drops it. Takes the reference. */
static PyObject *lend(const gc_record *record, const intptr_t *extents, void *block) {
    PyObject *owner = py.PyCapsule_New(block, BLOCK, release_block);
    if (!owner) return gc_release(block), NULL;
    PyObject *array = new_array(record, extents, block);
    if (!array) return py.Py_DecRef(owner), NULL;
    if (((npy_set_base_object)numpy[NPY_SET_BASE_OBJECT])(array, owner) < 0) return py.Py_DecRef(array), NULL;
    return array;
}

PyObject *gc_export(gc_frame *frame, const gc_record *record, int may_give_block) {
    const gc_slot *slot = &frame->slots[record->slot];
    if (!record->dtype) return py.Py_IncRef(slot->object), slot->object;
    intptr_t extents[NPY_MAX_AXES];
    uint64_t bytes = record->item_size;
    for (int axis = 0; axis < record->rank; axis++) bytes *= extents[axis] = frame->registers[record->extents[axis]];
    if (bytes < MIN_LENT_BYTES) {
        PyObject *array = new_array(record, extents, NULL);
        if (array && bytes) memcpy(((ndarray *)array)->data, slot->data, bytes);
        return array;
    }
    if (may_give_block && slot->block && !gc_is_shared(slot->block) && 2 * bytes >= slot->high - slot->low) {
        gc_retain(slot->block);
        return lend(record, extents, slot->block);
    }
    void *copy = gc_allocate(bytes);
    return copy ? lend(record, extents, memcpy(copy, slot->data, bytes)) : py.PyErr_NoMemory();
}
