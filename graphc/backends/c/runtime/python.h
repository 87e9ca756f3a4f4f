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

/* Each function: its result, its name and its parameters. */
#define EACH_PYTHON_FUNCTION(X)                                                                  \
    X(void, Py_IncRef, PyObject *)                                                               \
    X(void, Py_DecRef, PyObject *)                                                               \
    X(PyObject *, PyCFunction_NewEx, PyMethodDef *, PyObject *self, PyObject *module)            \
    X(PyObject *, PyObject_CallFunction, PyObject *, const char *format, ...)                    \
    X(PyObject *, PyObject_Vectorcall, PyObject *, PyObject *const *, uintptr_t, PyObject *)     \
    X(PyObject *, PyList_New, intptr_t)                                                          \
    X(PyObject *, PyList_GetItem, PyObject *, intptr_t)                                          \
    X(int, PyList_SetItem, PyObject *, intptr_t, PyObject *)                                     \
    X(int, PyList_Append, PyObject *, PyObject *)                                                \
    X(PyObject *, PyTuple_GetItem, PyObject *, intptr_t)                                         \
    X(PyObject *, PyDict_GetItem, PyObject *, PyObject *)                                        \
    X(intptr_t, PyBytes_Size, PyObject *)                                                        \
    X(char *, PyBytes_AsString, PyObject *)                                                      \
    X(PyObject *, PyBytes_FromStringAndSize, const char *, intptr_t)                             \
    X(PyObject *, PyCapsule_New, void *, const char *name, void (*destructor)(PyObject *))       \
    X(void *, PyCapsule_GetPointer, PyObject *, const char *name)                                \
    X(int, PyCapsule_IsValid, PyObject *, const char *name)                                      \
    X(PyObject *, PyErr_NoMemory, void)                                                          \
    X(void, PyErr_SetString, PyObject *, const char *)                                           \
    X(void, PyErr_WriteUnraisable, PyObject *)                                                   \
    X(int, PyErr_CheckSignals, void)                                                             \
    X(void *, PyEval_SaveThread, void)                                                           \
    X(void, PyEval_RestoreThread, void *)                                                        \
    X(int, PyGILState_Ensure, void)                                                              \
    X(void, PyGILState_Release, int)

#define DECLARE_FUNCTION(result, name, ...) result (*name)(__VA_ARGS__);
#define NAME_FUNCTION(result, name, ...) #name " "
#define PYTHON_NAMES EACH_PYTHON_FUNCTION(NAME_FUNCTION) "PyExc_TypeError _Py_NoneStruct"
typedef struct {
    EACH_PYTHON_FUNCTION(DECLARE_FUNCTION)
    PyObject **type_error, *none;
} python_table;

#define py gc_python
extern python_table py;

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
