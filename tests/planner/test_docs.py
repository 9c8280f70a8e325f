import runpy

import pytest
from driving import python_blocks


def run_script(code, folder):
    (folder / "example.py").write_text(code)
    return runpy.run_path(str(folder / "example.py"), run_name="__main__")


def test_the_guides_example_runs(capsys, tmp_path):
    scope = run_script(python_blocks("docs/planner.md")[0], tmp_path)
    assert scope["planning"].plans[0].predicted_peak_bytes <= 12 * 2**20
    assert "predicted peak" in capsys.readouterr().out


SET_UP, *REPRODUCERS = python_blocks("docs/pytorch-faults.md")


@pytest.mark.parametrize("reproducer", REPRODUCERS, ids=range(len(REPRODUCERS)))
def test_each_fault_still_reproduces(reproducer, tmp_path):
    run_script(SET_UP + reproducer, tmp_path)
