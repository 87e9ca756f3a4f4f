"""A model as two graphc functions of the sampler's flat vector and of the model's data."""

import itertools
from collections.abc import Collection, Mapping
from math import inf, prod

import pymc
import pytensor.tensor as pt
from pymc.pytensorf import rewrite_pregrad
from pytensor.compile import SharedVariable
from pytensor.graph.replace import clone_replace
from pytensor.graph.rewriting.utils import rewrite_graph
from pytensor.graph.traversal import graph_inputs

import graphc.tensor as T
from graphc.autodiff.reverse import grad
from graphc.compile.function import function
from graphc.graph.tensor import Tensor
from graphc.ops.elemwise import math
from graphc.pytensor.translation import TABLE, Site, Translator
from graphc.pytensor.variables import conformed, type_for


def _zero_density_unless_valid(site: Site, density: Tensor, *conditions: Tensor) -> Tensor:
    if not site.op.can_be_replaced_by_ninf:
        return TABLE["CheckAndRaise"](site, density, *conditions)
    return math.switch(T.all(T.stack(conditions)), density, math.like(-inf, density))


class ModelFunctions:
    """Compiles a model, whose free variables have these `shapes` once they are transformed.

    Attributes
    ----------
    density
        From the point and the data to the log density and its gradient.
    draw
        From the same to a value for each of `names`: the transformed variables, and then the others.
    data
        The shared variables, in the order in which both functions take them.
    """

    def __init__(
        self, model: pymc.Model, shapes: Mapping[str, tuple[int, ...]], var_names: Collection[str] | None
    ) -> None:
        free = [model.rvs_to_values[x] for x in model.free_RVs]
        others = [x for x in model.unobserved_value_vars if x.name not in shapes]
        others = [x for x in others if var_names is None or x.name in var_names]
        self.names = [x.name for x in free + others]
        logp = rewrite_pregrad(model.logp())
        others = [pt.as_tensor(x, allow_xtensor_conversion=True) for x in others]
        others = rewrite_graph(clone_replace(others), include=["lower_xtensor"]) if others else []
        self.data = [x for x in graph_inputs([logp, *others]) if isinstance(x, SharedVariable)]

        ends = [0, *itertools.accumulate(prod(shapes[x.name]) for x in free)]
        point, data = T.tensor("float64", shape=[ends[-1]]), [type_for(x.type)(x.name) for x in self.data]
        parts = [point[a:b].reshape(shapes[x.name]) for x, (a, b) in zip(free, itertools.pairwise(ends))]
        given = dict(zip(free, map(conformed, parts, free))) | dict(zip(self.data, data))
        check = (
            _zero_density_unless_valid if model.check_bounds else lambda site, density, *conditions: density
        )
        translator = Translator({"CheckParameterValue": check}, differentiates=True)
        (density,) = translator.graph([logp], given)
        slopes = grad(density, parts, disconnected_inputs="ignore")
        results = [density, T.concatenate([x.ravel() for x in slopes])]
        values = parts + translator.graph(others, given)
        translator.warn()
        self.density, self.draw = (
            function([point, *data], [math.cast(y, "float64") for y in ys], on_unused_input="ignore")
            for ys in (results, values)
        )
