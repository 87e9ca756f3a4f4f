/* The host of an exported program: it takes the place of the runtime's entry.c. */
#ifndef GC_HOST_H
#define GC_HOST_H

#include "plain_call.h"

/* On success gives each result its shape, and data from malloc. On failure changes nothing. */
int gc_call(const gc_model *model, const gc_tensor *arguments, gc_tensor *results);
int gc_choose_threads(int count);

#endif
