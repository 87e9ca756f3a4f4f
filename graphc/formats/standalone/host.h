/* Runs a program without Python: it takes the place of the runtime's entry.c. */
#ifndef GC_HOST_H
#define GC_HOST_H

#include <pthread.h>

#include "program.h"

/* The codes that an exported header names. */
enum { GC_HOST_OK, GC_HOST_BAD_ARGUMENT, GC_HOST_CHECK_FAILED, GC_HOST_NO_MEMORY };

typedef struct {
    void *data;
    int64_t *shape;
    /* Whether `data` is from malloc. */
    int is_owned;
    /* For a result that goes into the caller's memory: the elements for which `data` has room. */
    int64_t room;
} gc_tensor;

/* The message for one code of one failure. A byte 1, a number and a semicolon stand for that register. */
typedef struct {
    int64_t failure, code;
    const char *text;
} gc_message;

typedef struct {
    const int64_t *words;
    void *const *functions;
    /* Ends with one that has no text. */
    const gc_message *messages;
    /* The shared variables, then the constants. */
    gc_tensor *cells;
    /* The program's last results are the next values of these cells. */
    int64_t update_count;
    const int64_t *updated;
    pthread_mutex_t *lock;
} gc_model;

/* On success gives each result its shape, and data from malloc. On failure changes nothing. */
int gc_call(const gc_model *model, const gc_tensor *arguments, gc_tensor *results);
/* For a model without updates: fills the results' own data, and takes all other memory from `work`. */
int gc_call_within(const gc_model *model, const gc_tensor *arguments, gc_tensor *results, void *work, size_t bytes);
size_t gc_last_work_bytes(void);
/* Notes the calling thread's message, and returns `code`. */
int gc_report(int code, const char *format, ...);
const char *gc_last_message(void);
int gc_choose_threads(int count);

#endif
