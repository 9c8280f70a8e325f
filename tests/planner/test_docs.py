import pytest
from planner_toys import python_blocks


def test_the_guides_example_runs(capsys):
    scope = {"__name__": __name__}
    exec(python_blocks("planner.md")[0], scope)
    assert scope["planning"].plans[0].predicted_peak_bytes <= 12 * 2**20
    assert "predicted peak" in capsys.readouterr().out


SET_UP, *REPRODUCERS = python_blocks("pytorch-faults.md")


@pytest.mark.parametrize("reproducer", REPRODUCERS, ids=range(len(REPRODUCERS)))
def test_each_fault_still_reproduces(reproducer):
    exec(SET_UP + reproducer, {"__name__": __name__})
