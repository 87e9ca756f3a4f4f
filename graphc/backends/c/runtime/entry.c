/* The Python callable of a program: it reads the arguments, runs the steps, makes the results and commits. */
#include <string.h>

#include "arrays.h"
#include "platform.h"

#define POLL_MILLISECONDS 50
#define STACK_WORDS 2048
/* As in planner/versions.py. */
#define MAX_SHORT_LENGTH 16

/* The items of the tuple that the callable is bound to. See function.py. */
enum { WORDS, ADDRESSES, CELLS, CONVERT, PERFORM, FAIL };

GC_TABLE(python_table, py, PYTHON_NAMES);

typedef struct {
    PyObject *self;
    /* Not NULL while the GIL is released. */
    void *thread;
    /* The values that are no arrays, and that callbacks made. */
    PyObject *kept;
    /* The callable with which the call starts again, if it does. */
    PyObject *retry;
    int64_t next_poll;
    /* While variables change in place, no other thread may start to read them. */
    int is_committing;
} host;

static void hold_gil(host *host) {
    if (host->thread) py.PyEval_RestoreThread(host->thread);
    host->thread = NULL;
}

void gc_host_long_work(gc_frame *frame) {
    host *host = frame->host;
    if (host && !host->thread && !host->is_committing) host->thread = py.PyEval_SaveThread();
}

int gc_host_poll(gc_frame *frame) {
    host *host = frame->host;
    if (!host) return GC_OK;
    int64_t now = gc_rough_milliseconds();
    if (!host->next_poll) host->next_poll = now + 1;
    if (now < host->next_poll) return GC_OK;
    host->next_poll = now + POLL_MILLISECONDS;
    hold_gil(host);
    if (py.PyErr_CheckSignals() < 0) return GC_RAISED;
    gc_host_long_work(frame);
    return GC_OK;
}

/* Copies what a callback returned into the slot of `record`. */
static int adopt(gc_frame *frame, PyObject *value, const gc_record *record) {
    host *host = frame->host;
    gc_slot *slot = &frame->slots[record->slot];
    gc_clear_slot(frame, slot);
    int64_t bytes = gc_borrow(frame, value, record);
    if (!record->dtype) {
        if (!host->kept) host->kept = py.PyList_New(0);
        return host->kept && py.PyList_Append(host->kept, value) == 0 ? GC_OK : GC_RAISED;
    }
    if (gc_fill_slot(frame, slot, bytes) != GC_OK) return GC_NO_MEMORY;
    memcpy(slot->data, ((ndarray *)value)->data, bytes);
    return GC_OK;
}

int gc_host_callback(gc_frame *frame, const int64_t *words) {
    host *host = frame->host;
    hold_gil(host);
    const gc_record *record = (const gc_record *)(words + 3);
    PyObject *operands = py.PyList_New(words[1]);
    if (!operands) return GC_RAISED;
    for (int64_t i = 0; i < words[1]; i++, record = gc_next_record(record)) {
        PyObject *operand = gc_export(frame, record, 0);
        if (!operand) return py.Py_DecRef(operands), GC_RAISED;
        py.PyList_SetItem(operands, i, operand);
    }
    PyObject *results = py.PyObject_CallFunction(py.PyTuple_GetItem(host->self, PERFORM), "LN", (long long)words[0], operands);
    int status = results ? GC_OK : GC_RAISED;
    for (int64_t i = 0; status == GC_OK && i < words[2]; i++, record = gc_next_record(record))
        status = adopt(frame, py.PyList_GetItem(results, i), record);
    py.Py_DecRef(results);
    return status;
}

/* Puts a reference to each input into `held`. Python converts those that do not fit as they are. */
static int bind_inputs(gc_frame *frame, const int64_t *words, PyObject *const *arguments, PyObject **held) {
    const gc_header *h = (const gc_header *)words;
    PyObject *self = ((host *)frame->host)->self, *cells = py.PyTuple_GetItem(self, CELLS);
    const int64_t *word = words + h->inputs;
    int has_donated = 0;
    for (int64_t i = 0; i < h->argument_count + h->cell_count; i++) {
        const gc_record *record = (const gc_record *)(word + 1);
        PyObject *value = i < h->argument_count ? arguments[i] : py.PyList_GetItem(py.PyTuple_GetItem(cells, i - h->argument_count), 0);
        int fits = gc_fits(value, record), is_donated = word[0] && fits && gc_is_exclusive(value);
        if (fits) py.Py_IncRef(value);
        else if (!(value = py.PyObject_CallFunction(py.PyTuple_GetItem(self, CONVERT), "LO", (long long)i, value))) return GC_RAISED;
        gc_borrow(frame, held[i] = value, record);
        if (!fits && record->dtype && !gc_has_static_extents(value, record))
            return py.PyErr_SetString(*py.type_error, "An input changed its shape while the call began."), GC_RAISED;
        if (is_donated) frame->slots[record->slot].object = value;
        has_donated |= is_donated;
        word = (const int64_t *)gc_next_record(record);
    }
    /* Beside its cell and `held`, a later input may hold a donated array too: a clone of the variable. */
    for (gc_slot *slot = frame->slots; has_donated && slot < frame->slots + h->slot_count; slot++)
        if (slot->data && slot->object && ((PyObject *)slot->object)->references > 2) slot->object = NULL;
    return GC_OK;
}

/* Puts each output into `made`. One that the last steps still change is the memory that they write. */
static int make_outputs(gc_frame *frame, const int64_t *words, PyObject **made) {
    const gc_header *h = (const gc_header *)words;
    const int64_t *word = words + h->outputs;
    for (int64_t i = 0; i < h->result_count + h->update_count; i++) {
        const gc_record *record = (const gc_record *)(word + 2);
        gc_slot *slot = &frame->slots[record->slot];
        /* Its cell and this call hold it. Anyone else has taken it since the call began, and keeps it as it is. */
        if (word[1] && slot->object && ((PyObject *)slot->object)->references == 2) py.Py_IncRef(made[i] = slot->object);
        else if (!(made[i] = gc_export(frame, record, 1))) return GC_RAISED;
        if (word[1]) slot->data = ((ndarray *)made[i])->data;
        word = (const int64_t *)gc_next_record(record);
    }
    return GC_OK;
}

/* Cannot fail. Takes the references in `made` to the updates. */
static void commit(gc_frame *frame, const int64_t *words, PyObject **made) {
    const gc_header *h = (const gc_header *)words;
    host *host = frame->host;
    host->is_committing = 1;
    gc_run(frame, words + h->last_steps);
    const int64_t *word = words + h->outputs;
    for (int64_t i = 0; h->update_count && i < h->result_count + h->update_count; i++) {
        if (i >= h->result_count) {
            py.PyList_SetItem(py.PyTuple_GetItem(py.PyTuple_GetItem(host->self, CELLS), word[0]), 0, made[i]);
            made[i] = NULL;
        }
        word = (const int64_t *)gc_next_record((const gc_record *)(word + 2));
    }
}

/* Returns NULL, or the callable with which the call must start again. */
static PyObject *raise_failure(const gc_frame *frame, const gc_header *h, int status) {
    PyObject *registers = py.PyBytes_FromStringAndSize((char *)frame->registers, 8 * h->register_count);
    long long failure = status == GC_NO_MEMORY && frame->code >= 0 ? ~frame->failure : frame->failure;
    PyObject *fail = py.PyTuple_GetItem(((host *)frame->host)->self, FAIL);
    return registers ? py.PyObject_CallFunction(fail, "LLN", failure, (long long)frame->code, registers) : NULL;
}

static PyObject *run(gc_frame *frame, const int64_t *words, PyObject *const *arguments, PyObject **held) {
    const gc_header *h = (const gc_header *)words;
    PyObject **made = held + h->argument_count + h->cell_count;
    int status = bind_inputs(frame, words, arguments, held);
    if (status == GC_OK) status = gc_run(frame, words + h->steps);
    hold_gil(frame->host);
    if (status == GC_FAILED || status == GC_NO_MEMORY) ((host *)frame->host)->retry = raise_failure(frame, h, status);
    if (status != GC_OK || make_outputs(frame, words, made) != GC_OK) return NULL;
    PyObject *results = h->is_single ? made[0] : py.PyList_New(h->result_count);
    if (!results) return NULL;
    commit(frame, words, made);
    for (int64_t i = 0; i < h->result_count; i++) {
        if (!h->is_single) py.PyList_SetItem(results, i, made[i]);
        made[i] = NULL;
    }
    return results;
}

/* Takes the reference to `callable`, which may be NULL after an exception. */
static PyObject *call_once(PyObject *callable, PyObject *const *arguments, intptr_t count) {
    PyObject *results = callable ? py.PyObject_Vectorcall(callable, arguments, count, NULL) : NULL;
    py.Py_DecRef(callable);
    return results;
}

static PyObject *enter(PyObject *self, PyObject *const *arguments, intptr_t count) {
    const int64_t *words = (const int64_t *)py.PyBytes_AsString(py.PyTuple_GetItem(self, WORDS));
    const gc_header *h = (const gc_header *)words;
    if (count != h->argument_count) return py.PyErr_SetString(*py.type_error, "Wrong number of arguments."), NULL;

    /* One stretch of memory holds the registers, the slots and the references that this call owns. */
    int64_t reference_count = h->argument_count + h->cell_count + h->result_count + h->update_count;
    int64_t slot_words = h->slot_count * sizeof(gc_slot) / 8, total = h->register_count + slot_words + reference_count;
    int64_t on_stack[STACK_WORDS], *memory = total <= STACK_WORDS ? on_stack : malloc(8 * total);
    if (!memory) return py.PyErr_NoMemory();
    memcpy(memory, words + h->registers, 8 * h->register_count);
    memset(memory + h->register_count, 0, 8 * (slot_words + reference_count));
    memory[0] = gc_threads();
    host host = {.self = self};
    gc_frame frame = {.registers = memory, .slots = (gc_slot *)(memory + h->register_count), .host = &host};
    frame.register_count = h->register_count, frame.slot_count = h->slot_count;
    void *const *addresses = (void *const *)py.PyBytes_AsString(py.PyTuple_GetItem(self, ADDRESSES));
    frame.timers = addresses[0], frame.peaks = addresses[1], frame.functions = addresses + 2;
    PyObject **references = (PyObject **)(memory + h->register_count + slot_words);

    PyObject *results = run(&frame, words, arguments, references);

    for (int64_t i = 0; i < h->slot_count; i++) gc_release(frame.slots[i].block);
    for (int64_t i = 0; i < reference_count; i++) py.Py_DecRef(references[i]);
    py.Py_DecRef(host.kept);
    if (memory != on_stack) free(memory);
    return host.retry ? call_once(host.retry, arguments, count) : results;
}

/* Gives None, unless each argument is an array of just its input's dtype and shape. */
static PyObject *enter_if_exact(PyObject *self, PyObject *const *arguments, intptr_t count) {
    const int64_t *words = (const int64_t *)py.PyBytes_AsString(py.PyTuple_GetItem(self, WORDS));
    const gc_header *h = (const gc_header *)words;
    const int64_t *word = words + h->inputs;
    int fits = count == h->argument_count;
    for (int64_t i = 0; fits && i < count; i++) {
        fits = gc_fits(arguments[i], (const gc_record *)(word + 1));
        word = (const int64_t *)gc_next_record((const gc_record *)(word + 1));
    }
    return fits ? enter(self, arguments, count) : (py.Py_IncRef(py.none), py.none);
}

/* The items of the tuple that a dispatcher is bound to. See function.py. */
enum { PLACES, SHARED_CELLS, VERSIONS, MISS };

/* Calls the version for the lengths at PLACES: pairs of an input's position and an axis. Their key has a byte
 * for each. Python deals with a key that is new, and with inputs that are no arrays. */
static PyObject *dispatch(PyObject *self, PyObject *const *arguments, intptr_t count) {
    const int64_t *place = (const int64_t *)py.PyBytes_AsString(py.PyTuple_GetItem(self, PLACES));
    intptr_t known = 0, length = py.PyBytes_Size(py.PyTuple_GetItem(self, PLACES)) / 16;
    char lengths[length];
    for (; known < length; known++, place += 2) {
        PyObject *cells = py.PyTuple_GetItem(self, SHARED_CELLS);
        PyObject *value = place[0] < count ? arguments[place[0]] : py.PyList_GetItem(py.PyTuple_GetItem(cells, place[0] - count), 0);
        int64_t extent = gc_extent_of(value, place[1]);
        if (extent < 0) break;
        lengths[known] = extent > MAX_SHORT_LENGTH ? MAX_SHORT_LENGTH + 1 : extent;
    }
    PyObject *key = py.PyBytes_FromStringAndSize(lengths, known);
    if (!key) return NULL;
    PyObject *version = py.PyDict_GetItem(py.PyTuple_GetItem(self, VERSIONS), key);
    py.Py_DecRef(key);
    if (!version) version = py.PyTuple_GetItem(self, MISS);
    py.Py_IncRef(version);
    return call_once(version, arguments, count);
}

/* In the order of `Entry` in library.py. */
static PyMethodDef definitions[] = {
    {"run", enter, METH_FASTCALL}, {"run", enter_if_exact, METH_FASTCALL}, {"run", dispatch, METH_FASTCALL}};

/* Appends to the list `made` the callable that is bound to the tuple `self`. */
void gc_make_callable(PyObject *self, int entry, PyObject *made) {
    int state = py.PyGILState_Ensure();
    PyObject *callable = py.PyCFunction_NewEx(&definitions[entry], self, NULL);
    if (callable) py.PyList_Append(made, callable);
    py.Py_DecRef(callable);
    py.PyGILState_Release(state);
}

/* Python loads kernels through these, since they must be unloaded only when their last function is dropped. */
void *gc_open(const char *path) { return gc_open_library(path); }
void *gc_find(void *library, const char *name) { return gc_find_symbol(library, name); }
void gc_close(void *library) { gc_close_library(library); }
