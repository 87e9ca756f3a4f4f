/* The few parts of Python's stable ABI and of NumPy's C API that the entry uses: users need no headers. */
#ifndef GC_PYTHON_H
#define GC_PYTHON_H

#include <stdint.h>

typedef struct {
    intptr_t references;
    void *type;
} PyObject;

typedef struct {
    const char *name;
    PyObject *(*function)(PyObject *self, PyObject *const *arguments, intptr_t count);
    int flags;
    const char *doc;
} PyMethodDef;
#define METH_FASTCALL 0x80

extern PyObject *PyExc_TypeError, _Py_NoneStruct;
void Py_IncRef(PyObject *), Py_DecRef(PyObject *);
PyObject *PyCFunction_NewEx(PyMethodDef *, PyObject *self, PyObject *module);
PyObject *PyObject_CallFunction(PyObject *, const char *format, ...);
PyObject *PyList_New(intptr_t), *PyList_GetItem(PyObject *, intptr_t), *PyTuple_GetItem(PyObject *, intptr_t);
int PyList_SetItem(PyObject *, intptr_t, PyObject *), PyList_Append(PyObject *, PyObject *);
PyObject *PyDict_GetItem(PyObject *, PyObject *);
PyObject *PyObject_Vectorcall(PyObject *, PyObject *const *arguments, uintptr_t count, PyObject *names);
intptr_t PyBytes_Size(PyObject *);
char *PyBytes_AsString(PyObject *);
PyObject *PyBytes_FromStringAndSize(const char *, intptr_t);
PyObject *PyCapsule_New(void *, const char *name, void (*destructor)(PyObject *));
void *PyCapsule_GetPointer(PyObject *, const char *name);
int PyCapsule_IsValid(PyObject *, const char *name);
PyObject *PyErr_NoMemory(void);
void PyErr_SetString(PyObject *, const char *);
void PyErr_WriteUnraisable(PyObject *);
int PyErr_CheckSignals(void);
void *PyEval_SaveThread(void), PyEval_RestoreThread(void *);
int PyGILState_Ensure(void);
void PyGILState_Release(int);

typedef struct {
    PyObject head;
    char *data;
    int rank;
    intptr_t *extents, *strides;
    PyObject *base, *dtype;
    int flags;
} ndarray;
enum { NPY_CONTIGUOUS = 0x1, NPY_OWNS_DATA = 0x4, NPY_ALIGNED = 0x100, NPY_WRITEABLE = 0x400 };
enum { NPY_MAX_AXES = 64 };

/* Positions in NumPy's table of functions, which never change. */
enum { NPY_ARRAY_TYPE = 2, NPY_NEW_FROM_DESCR = 94, NPY_SET_BASE_OBJECT = 282 };
typedef PyObject *(*npy_new_from_descr)(void *type, PyObject *dtype, int rank, const intptr_t *extents,
                                        const intptr_t *strides, void *data, int flags, PyObject *);
typedef int (*npy_set_base_object)(PyObject *array, PyObject *base);

#endif
