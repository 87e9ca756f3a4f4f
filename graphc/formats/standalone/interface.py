"""The header of an exported model, and the functions that it declares."""

import re
from collections.abc import Sequence

from graphc.formats.model import Model
from graphc.formats.standalone.program import STEPS_FOR_THE_TARGET, initializer
from graphc.formats.standalone.sources import KERNEL_PRELUDE, Sources
from graphc.formats.summary import describe_type
from graphc.graph.tensor import Tensor

_ELEMENTS = {"bool": "bool", "float16": "uint16_t", "float32": "float", "float64": "double"}
_ELEMENTS |= {"complex64": "float", "complex128": "double"}

_HEADER = """\
/* Build it with GCC or Clang:
 *
 *     cc -O2 -fwrapv -fno-strict-aliasing {name}.c {name}_*.c yours.c -lm -pthread
 *
 * Add -march=native, or another target, for its vector instructions.{lapack}
 */
#ifndef {NAME}_MODEL_H
#define {NAME}_MODEL_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {{
#endif

enum {{
    {NAME}_OK = 0,
    {NAME}_BAD_ARGUMENT = 1, /* a NULL, a negative length, or another than the one that is fixed */
    {NAME}_CHECK_FAILED = 2, /* shapes that disagree, an index out of range, a failed assertion */
    {NAME}_NO_MEMORY = 3
}};

/* Elements are contiguous, in row-major order. A ? is a free length. A float16 is passed as its bits, and a
 * complex number as its real and then its imaginary part. */
{types}
/* Computes the outputs, and returns {NAME}_OK or an error's code. It sets the shape of each output, and its
 * data to new memory that the caller passes to free(). After an error that data is NULL.
 * {threads} */
{signature};
{flat}
/* The cause of the calling thread's last error. */
const char *{name}_error(void);

/* Only before the first run. The default is OMP_NUM_THREADS, or else the number of processors. */
int {name}_set_threads(int count);

#ifdef __cplusplus
}}
#endif

#endif
"""
_FLAT_HEADER = """
/* The same on plain buffers. It allocates nothing, takes no lock and runs on the calling thread alone.
 * An input is followed by its free lengths. An output that has any is followed by the number of elements for
 * which it has room, and by a place for its shape, or NULL. All other memory comes from `work`, which no
 * other call may use at the same time. If that is too small, the result is {NAME}_NO_MEMORY. */
{signature};

/* The bytes of `work` that were enough for the calling thread's last call of {name}_eval. */
size_t {name}_work_bytes(void);
"""
_FLAT_ENTRY = """
{signature} {{
    const {gc}_tensor arguments[] = {{{arguments}}};
    {gc}_tensor results[] = {{{results}}};
    return {gc}_call_within(&model, arguments, results, work, work_bytes);
}}

size_t {name}_work_bytes(void) {{ return {gc}_last_work_bytes(); }}
"""
_LINKING = "add -D{name}_GC_LAPACK, and link\n * a library that has LAPACKE and CBLAS with 32-bit integers."
#: What the header says, by whether the model calls LAPACK, and whether it can do without.
_LAPACK_NOTES = {
    "unused": "",
    "optional": f"\n * Its linear algebra is plain C. For large matrices, {_LINKING}",
    "needed": f"\n * It needs LAPACK, for eig or for complex matrices. So {_LINKING}",
}
_STATELESS = "Several threads may call it at once."
_STATEFUL = "A call that succeeds updates the model's state, so calls from several threads take turns."

_ENTRY = """\
extern {gc}_tensor {gc}_cells[];
static const int64_t updated[] = {updated};
static const {gc}_model model = {{words, functions, messages, {gc}_cells, {update_count}, updated}};

{signature} {{
{clearing}    if ({missing}) return {gc}_report({NAME}_BAD_ARGUMENT, "An input or an output is NULL.");
    const {gc}_tensor arguments[] = {{{arguments}}};
    {gc}_tensor results[] = {{{results}}};
    int code = {gc}_call(&model, arguments, results);
{delivery}    return code;
}}

const char *{name}_error(void) {{ return {gc}_last_message(); }}

int {name}_set_threads(int count) {{ return {gc}_choose_threads(count); }}
"""


def _parameters(model: Model) -> list[tuple[str, str, Tensor]]:
    """For each parameter of the entry: its qualifier, its name and its variable."""
    inputs = [("const ", f"input{number}", x) for number, x in enumerate(model.inputs)]
    return inputs + [("", f"output{number}", y) for number, y in enumerate(model.outputs)]


def _signature(name: str, model: Model) -> str:
    declared = [f"{qualifier}{name}_{label} *{label}" for qualifier, label, _ in _parameters(model)]
    return f"int {name}_run({', '.join(declared) or 'void'})"


def _element(variable: Tensor) -> str:
    return _ELEMENTS.get(variable.dtype, f"{variable.dtype}_t")


def _free_lengths(label: str, variable: Tensor) -> dict[int, str]:
    """The name of the flat entry's parameter for each axis that has no static length."""
    return {axis: f"{label}_length{axis}" for axis, n in enumerate(variable.type.shape) if n is None}


def _flat_signature(name: str, model: Model) -> str:
    declared = []
    for qualifier, label, x in _parameters(model):
        declared.append(f"{qualifier}{_element(x)} *{label}")
        if qualifier:
            declared += [f"int64_t {length}" for length in _free_lengths(label, x).values()]
        elif None in x.type.shape:
            declared += [f"int64_t {label}_room", f"int64_t *{label}_shape"]
    return f"int {name}_eval({', '.join([*declared, 'void *work', 'size_t work_bytes'])})"


def _flat_tensor(qualifier: str, label: str, x: Tensor) -> str:
    if qualifier:
        lengths = [_free_lengths(label, x).get(axis, str(n)) for axis, n in enumerate(x.type.shape)]
        return f"{{(void *){label}, (int64_t[]){{{', '.join(lengths) or 0}}}}}"
    if None in x.type.shape:
        return f"{{{label}, {label}_shape, 0, {label}_room}}"
    return f"{{{label}, NULL, 0, INT64_MAX}}"


def _struct(name: str, qualifier: str, label: str, variable: Tensor) -> str:
    # A user's name appears only in this comment, without any character that could end it.
    title = re.sub(r"[^A-Za-z0-9_. -]", "_", variable.name) + ": " if variable.name else ""
    shape = f"    int64_t shape[{variable.ndim}];\n" if variable.ndim else ""
    members = f"    {qualifier}{_element(variable)} *data;\n{shape}"
    return f"\n/* {title}{describe_type(variable)} */\ntypedef struct {{\n{members}}} {name}_{label};\n"


def header(name: str, model: Model, is_stateful: bool, lapack: str) -> str:
    """What a user of the model includes. `lapack` is "unused", "optional" or "needed"."""
    flat = _FLAT_HEADER.format(name=name, NAME=name.upper(), signature=_flat_signature(name, model))
    return _HEADER.format(
        name=name,
        NAME=name.upper(),
        types="".join(_struct(name, *parameter) for parameter in _parameters(model)),
        flat="" if is_stateful else flat,
        lapack=_LAPACK_NOTES[lapack].format(name=name),
        threads=_STATEFUL if is_stateful else _STATELESS,
        signature=_signature(name, model),
    )


def entry(sources: Sources, model: Model, updated: Sequence[int]) -> str:
    """The file that holds the kernels and the functions of the header."""
    name, parameters = sources.name, _parameters(model)
    outputs = [label for _, label, _ in parameters[len(model.inputs) :]]
    tensors = [
        f"{{(void *){label}->data, (int64_t *){f'{label}->shape' if x.ndim else 'NULL'}}}"
        for _, label, x in parameters
    ]
    functions = _ENTRY.format(
        name=name,
        NAME=name.upper(),
        gc=sources.renamed("gc_")[:-1],
        updated=initializer(updated),
        update_count=len(updated),
        signature=_signature(name, model),
        clearing="".join(f"    if ({label}) {label}->data = NULL;\n" for label in outputs),
        missing=" || ".join(f"!{label}" for _, label, _ in parameters) or "0",
        arguments=", ".join(tensors[: len(model.inputs)]) or "{0}",
        results=", ".join(tensors[len(model.inputs) :]) or "{0}",
        delivery="".join(f"    {label}->data = results[{i}].data;\n" for i, label in enumerate(outputs)),
    )
    if not updated:
        buffers = [_flat_tensor(*parameter) for parameter in parameters]
        functions += _FLAT_ENTRY.format(
            name=name,
            gc=sources.renamed("gc_")[:-1],
            signature=_flat_signature(name, model),
            arguments=", ".join(buffers[: len(model.inputs)]) or "{0}",
            results=", ".join(buffers[len(model.inputs) :]) or "{0}",
        )
    includes = f'#include "{name}.h"\n\n' + sources.adapted('#include "host.h"\n')
    return "\n".join([KERNEL_PRELUDE, includes, STEPS_FOR_THE_TARGET.format(name=name), functions])
