/* Moves arrays between NumPy and slots. All of it needs the GIL. */
#ifndef GC_ARRAYS_H
#define GC_ARRAYS_H

#include "program.h"
#include "python.h"

/* Whether `value` is a contiguous array that has the record's dtype, rank and static extents. */
int gc_fits(const PyObject *value, const gc_record *record);
/* Whether an array of the record's rank has its static extents. */
int gc_has_static_extents(const PyObject *value, const gc_record *record);
/* The length of an axis, or -1 unless `value` is an array that has it. */
int64_t gc_extent_of(const PyObject *value, int64_t axis);
/* Whether nothing but one reference can see the elements of `value`. */
int gc_is_exclusive(const PyObject *value);
/* Points the record's slot at `value`, which must outlive it, and sets its extents. Returns its bytes. */
int64_t gc_borrow(gc_frame *frame, PyObject *value, const gc_record *record);
/* A new reference to the record's value, which shares memory with nothing else. NULL if Python raised. */
PyObject *gc_export(gc_frame *frame, const gc_record *record, int may_give_block);

#endif
