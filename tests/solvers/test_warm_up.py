import subprocess
import sys

import pytest

COUNT_NEW_KERNELS = """
import ast, importlib, sys
import knapbench
from knapbench.instances import FAMILIES, generate
from knapbench.solvers import jit

importlib.import_module(f"knapbench.solvers.{sys.argv[1]}").warm_up()
def loaded():
    return {(k.__name__, each) for k in jit._NOTICE.is_cached for each in k.signatures}
before = loaded()
for family in FAMILIES:
    for n, capacity in ast.literal_eval(sys.argv[3]):
        problem = generate(family, n, capacity, 0).problem
        knapbench.solve(problem.memory, problem.runtime, problem.budget, sys.argv[2])
print(len(before) > 0, loaded() - before)
"""


@pytest.mark.parametrize(
    ("module", "solver", "sizes"),
    [
        ("exact", "exact", [(100, 380_000_000), (500, 100_000)]),
        ("fast", "hirschberg-fast", [(20, 1000), (50, 3_000_000)]),
    ],
)
def test_after_the_warm_up_no_timed_call_loads_a_kernel(module, solver, sizes):
    command = [sys.executable, "-c", COUNT_NEW_KERNELS, module, solver, repr(sizes)]
    assert subprocess.check_output(command, text=True) == "True set()\n"
