/* Convolution, its input gradient and its filter gradient, each stated as a correlation (conv.h).
 *
 * x is (batch, C, *n), w is (O, C / groups, *k) and y is (batch, O, *m), all contiguous. Tap j of output o
 * reads x at o * stride - low + j * dilation. The parameters are rank, batch, groups, C and O, then n, k,
 * m, stride, dilation and low for each spatial axis. x is padded with zeros. y never is. */
#include "conv.h"

#include <string.h>

static bool is_pointwise(window w) { return w.k == 1 && w.stride == 1 && w.low == 0 && w.n == w.m; }

static geometry read_geometry(const int64_t *parameters) {
    int64_t groups = parameters[2];
    geometry g = {.batch = parameters[1], .groups = groups, .x_plane = 1, .w_plane = 1, .y_plane = 1};
    g.inputs = groups ? parameters[3] / groups : 0;
    g.outputs = groups ? parameters[4] / groups : 0;
    for (const int64_t *axis = parameters + 5; axis < parameters + 5 + 6 * parameters[0]; axis += 6) {
        window w = {axis[0], axis[1], axis[2], axis[3], axis[4], axis[5]};
        g.x_plane *= w.n;
        g.w_plane *= w.k;
        g.y_plane *= w.m;
        window *last = &g.windows[g.rank];
        /* Neighbouring axes without a window are one longer axis. */
        if (g.rank > 0 && is_pointwise(*last) && is_pointwise(w)) {
            last->n *= w.n;
            last->m *= w.m;
        } else {
            g.windows[++g.rank] = w;
        }
    }
    g.x_group = g.inputs * g.x_plane;
    g.y_group = g.outputs * g.y_plane;
    g.filter = g.inputs * g.w_plane;
    return g;
}

/* Without windows, each image is the filters times a matrix, whose long rows need no transposing. */
static bool is_product(const geometry *g) {
    return g->groups == 1 && g->rank == 1 && is_pointwise(g->windows[1]) && g->x_plane >= 8 * LANES;
}

static int run_correlation(const correlation *of) {
    int64_t results = of->groups * of->columns, terms = 1;
    for (int axis = 0; axis < of->axes; axis++) {
        results *= of->results[axis];
        terms *= of->terms[axis];
    }
    if (results > 0 && terms > 0) return correlate(of);
    if (results > 0) memset(of->c.data, 0, results * sizeof(real));
    return GC_OK;
}

/* arrays: x, w, y. Rows are images, terms are input channels, columns are output channels. */
int GC_TYPED(gc_conv)(void *const *arrays, const int64_t *parameters) {
    geometry g = read_geometry(parameters);
    if (is_product(&g))
        return multiply_matrices((product){g.batch,
                                           g.outputs,
                                           g.y_plane,
                                           g.inputs,
                                           {arrays[1], 0, g.filter, 1},
                                           {arrays[0], g.x_group, g.x_plane, 1},
                                           arrays[2]});
    correlation of = {
        .axes = g.rank + 1,
        .groups = g.groups,
        .columns = g.outputs,
        .results = {g.batch},
        .terms = {g.inputs},
        .a = {arrays[0], .group = g.x_group, .row = g.groups * g.x_group, .term = g.x_plane},
        .b = {arrays[1], .group = g.outputs * g.filter, .column = g.filter, .term = g.w_plane},
        .c = {arrays[2], .group = g.y_group, .row = g.groups * g.y_group, .column = g.y_plane},
        .is_padded = true,
    };
    for (int axis = 1; axis <= g.rank; axis++) {
        window w = g.windows[axis];
        of.results[axis] = w.m;
        of.terms[axis] = w.k;
        of.maps[axis] = (axis_map){w.n, -w.low, w.stride, w.dilation, 1};
    }
    return run_correlation(&of);
}

/* arrays: gy, w, gx. Rows are images, terms are output channels, columns are input channels. */
int GC_TYPED(gc_conv_input_grad)(void *const *arrays, const int64_t *parameters) {
    geometry g = read_geometry(parameters);
    if (is_product(&g))
        return multiply_matrices((product){g.batch,
                                           g.inputs,
                                           g.x_plane,
                                           g.outputs,
                                           {arrays[1], 0, 1, g.filter},
                                           {arrays[0], g.y_group, g.y_plane, 1},
                                           arrays[2]});
    correlation of = {
        .axes = g.rank + 1,
        .groups = g.groups,
        .columns = g.inputs,
        .results = {g.batch},
        .terms = {g.outputs},
        .a = {arrays[0], .group = g.y_group, .row = g.groups * g.y_group, .term = g.y_plane},
        .b = {arrays[1], .group = g.outputs * g.filter, .term = g.filter, .column = g.w_plane},
        .c = {arrays[2], .group = g.x_group, .row = g.groups * g.x_group, .column = g.x_plane},
    };
    for (int axis = 1; axis <= g.rank; axis++) {
        window w = g.windows[axis];
        of.results[axis] = w.n;
        of.terms[axis] = w.k;
        of.maps[axis] = (axis_map){w.m, w.low, 1, -w.dilation, w.stride};
    }
    return run_correlation(&of);
}

/* arrays: x, gy, gw. Rows are input channels, terms are images, columns are output channels. */
int GC_TYPED(gc_conv_filter_grad)(void *const *arrays, const int64_t *parameters) {
    geometry g = read_geometry(parameters);
    correlation of = {
        .axes = g.rank + 1,
        .groups = g.groups,
        .columns = g.outputs,
        .results = {g.inputs},
        .terms = {g.batch},
        .a = {arrays[0], .group = g.x_group, .term = g.groups * g.x_group, .row = g.x_plane},
        .b = {arrays[1], .group = g.y_group, .term = g.groups * g.y_group, .column = g.y_plane},
        .c = {arrays[2], .group = g.outputs * g.filter, .column = g.filter, .row = g.w_plane},
        .is_padded = true,
    };
    for (int axis = 1; axis <= g.rank; axis++) {
        window w = g.windows[axis];
        of.results[axis] = w.k;
        of.terms[axis] = w.m;
        of.maps[axis] = (axis_map){w.n, -w.low, w.dilation, w.stride, 1};
    }
    return run_correlation(&of);
}

/* The same three, by Winograd's method wherever that is quicker and gives finite results. */
#define OR_WINOGRAD(name, direct, result)                                        \
    int name(void *const *arrays, const int64_t *parameters) {                   \
        geometry g = read_geometry(parameters);                                  \
        return winograd(&g, result, arrays) ? GC_OK : direct(arrays, parameters); \
    }
OR_WINOGRAD(GC_TYPED(gc_conv_winograd), GC_TYPED(gc_conv), RESULT_Y)
OR_WINOGRAD(GC_TYPED(gc_conv_input_grad_winograd), GC_TYPED(gc_conv_input_grad), RESULT_X)
OR_WINOGRAD(GC_TYPED(gc_conv_filter_grad_winograd), GC_TYPED(gc_conv_filter_grad), RESULT_W)
