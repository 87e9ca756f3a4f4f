/* A call of a program without Python, for an export and for a native address. */
#ifndef GC_PLAIN_CALL_H
#define GC_PLAIN_CALL_H

#include "program.h"

/* The codes that an exported header names, and one that asks for the program without inline factorisations. */
enum { GC_HOST_OK, GC_HOST_BAD_ARGUMENT, GC_HOST_CHECK_FAILED, GC_HOST_NO_MEMORY, GC_HOST_UNUSUAL_DATA };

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
    int64_t is_unusual;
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
} gc_model;

/* Gives the caller the results of a frame. What it leaves in `made` is freed. */
typedef int (*gc_delivery)(const gc_model *, const gc_frame *, void **made, gc_tensor *results);

int gc_call_with(const gc_model *model, const gc_tensor *arguments, gc_tensor *results, gc_delivery hand_over);
/* For a model without updates: fills the results' own data, and takes all other memory from `work`. */
int gc_call_within(const gc_model *model, const gc_tensor *arguments, gc_tensor *results, void *work, size_t bytes);
size_t gc_last_work_bytes(void);
/* Notes the calling thread's message, and returns `code`. */
int gc_report(int code, const char *format, ...);
const char *gc_last_message(void);

#endif
