"""A quick batch of random programs. `python -m tests.fuzz` runs any number."""

import sys

import pytest

import graphc.tensor as T
from graphc.graph.traversal import toposort
from tests.fuzz.__main__ import run_batch
from tests.fuzz.checks import check, shrink
from tests.fuzz.complex import check_complex
from tests.fuzz.loops import check_loop
from tests.fuzz.programs import Program
from tests.fuzz.rows import check_rows
from tests.fuzz.wide import check_wide


@pytest.mark.parametrize("seed", range(24))
def test_a_random_program_gives_numpys_results_shapes_and_derivatives(seed):
    assert check(seed) > 0


@pytest.mark.parametrize("seed", range(32))
def test_a_random_program_on_hard_data_is_right_in_each_element(seed):
    assert check_wide(seed) > 0


@pytest.mark.parametrize("seed", range(24))
def test_a_random_loop_in_chunks_and_segments_gives_what_its_steps_give(seed):
    assert check_loop(seed) > 0


@pytest.mark.parametrize("seed", range(16))
def test_specialised_and_batched_programs_give_what_generic_ones_give(seed):
    assert check_rows(seed) > 0


@pytest.mark.parametrize("seed", range(16))
def test_a_random_program_on_complex_numbers_gives_what_numpy_does(seed):
    assert check_complex(seed) > 0


def test_a_failure_shrinks_to_the_steps_that_it_needs():
    def has_dot(seed, left_out):
        return any(isinstance(node.op, T.Dot) for node in toposort(Program(seed, left_out).outputs))

    seed = next(seed for seed in range(999) if len(Program(seed).turns) > 8 and has_dot(seed, frozenset()))
    left_out = shrink(Program(seed), lambda fewer: has_dot(seed, fewer))
    assert has_dot(seed, left_out) and len(left_out) > 3


@pytest.mark.skipif(sys.platform != "linux", reason="The sanitizers are gcc's.")
@pytest.mark.parametrize("sanitizer, seeds", [("address", range(100, 106)), ("thread", range(3, 40, 16))])
def test_some_programs_under_a_sanitizer(sanitizer, seeds):
    assert run_batch(seeds, sanitizer) == []
