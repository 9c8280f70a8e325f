from knapbench.harness.run import progress
from knapbench.harness.spec.profile import load_profile


def test_quick_untimed_cells_do_not_lower_the_time_left_for_timed_ones(monkeypatch, capsys):
    cells = load_profile("smoke", ()).cells()
    timed, untimed = (next(each for each in cells if each.timed == kind) for kind in (True, False))
    monkeypatch.setattr(progress.time, "monotonic", lambda: 0.0)
    bar = progress.ProgressBar({untimed: 600.0, timed: 600.0})
    bar.begin(untimed)
    bar.finish(untimed, None)
    bar.begin(timed)
    assert "about 10.0 min left" in capsys.readouterr().err
