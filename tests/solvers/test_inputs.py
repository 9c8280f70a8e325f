import subprocess
import sys

import numpy as np
import pytest
import torch

import knapbench


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (([1, -2], [1, 2], 3), r"memory\[1\] must not be negative"),
        (([1, 2], [float("nan"), 2], 3), r"runtime\[0\] must be finite"),
        (([1, 2], [1, 2], float("inf")), "budget must be finite"),
        (([1, 2], [1], 3), "2 items but runtime has 1"),
        (([1, "2"], [1, 2], 3), r"memory\[1\] must be a number"),
        ((np.ones((2, 2)), [1, 2], 3), "one dimension"),
        ((None, [1], 3), "list of numbers"),
        (([1], [1], 3, "exakt"), "did you mean exact"),
        (([1], [1], 3, "exact", -1), "time_limit must not be negative"),
        (([2, 3], [2**63, 2**63 + 1], 4), "63 bits"),
    ],
)
def test_bad_input_is_refused_with_its_cause(arguments, cause):
    with pytest.raises(ValueError, match=cause):
        knapbench.solve(*arguments)


def test_an_unknown_option_is_refused_with_the_known_ones():
    with pytest.raises(ValueError, match="its options are scale"):
        knapbench.solve([1], [1], 1, "dp", epsilon=1)


@pytest.mark.parametrize(
    "container",
    [
        tuple,
        np.array,
        lambda x: np.array(x, np.uint8),
        torch.tensor,
        lambda x: torch.tensor(x).bfloat16().requires_grad_(),
    ],
)
def test_arrays_and_tensors_read_as_lists_do(container):
    plan = knapbench.solve(container([200, 100, 120]), container([200, 150, 140]), 220)
    assert (plan.saved, plan.value, plan.memory) == ([1, 2], 290, 220)


def test_importing_loads_nothing_heavy():
    code = (
        "import sys, knapbench.cli; print({'torch', 'numba', 'pandas', 'scipy'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
