import pytest

from knapbench.harness.spec.profile import built_in_profiles, load_profile
from knapbench.solvers.registry import BUILT_IN


def load(tmp_path, text, encoding="utf-8"):
    (tmp_path / "mine.toml").write_text(text, encoding=encoding)
    return load_profile(str(tmp_path / "mine.toml"))


@pytest.mark.parametrize("name", sorted({*built_in_profiles()} - {"graphs"}))
def test_every_built_in_profile_names_real_solvers_and_says_what_it_is_for(name):
    assert all(sweep.entrants() and sweep.purpose for sweep in load_profile(name).sweeps)


def test_the_paper_profile_has_every_solver():
    sweeps = [sweep for sweep in load_profile("paper").sweeps if sweep.name == "paper-grid"]
    assert {solver for sweep in sweeps for solver in sweep.solvers} == set(BUILT_IN)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_crosses_solvers_options_and_instances(tmp_path, encoding):
    text = """
        [defaults]
        memory_limit = "2 GiB"
        [[sweep]]
        solvers = ["greedy", "approx"]
        options.approx.epsilon = [0.1, 0.2]
        n = [10, 20]
        capacity = 1.4e8
        seeds = 2
    """
    cells = load(tmp_path, text, encoding).cells()
    assert len(cells) == 12
    assert {cell.entrant.label for cell in cells} == {
        "greedy",
        "approx [epsilon=0.1]",
        "approx [epsilon=0.2]",
    }
    assert {cell.instance.problem.budget for cell in cells} == {140_000_000}
    assert {cell.settings.memory_limit_bytes for cell in cells} == {2**31}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[[sweep]]\nsolver = 'dp'", "did you mean solvers"),
        ("[[sweep]]\nsolvers = 'dp'\nn = -1", "negative"),
        ("[[sweep]]\nsolvers = 'dp'\nmemray = 'no'", "true or false"),
        ("[[sweep]]\nsolvers = 'dp'\ntimeout = 0", "above 0"),
        ("[[sweep]]\nsolvers = 3", "must be text"),
        ("[[sweep]]\nsolvers = 'dp'", "needs n and a capacity"),
        ("[[sweep]]\nsolvers = 'dp'\nn = 5\ncapacity = 50\nseeds = 1e9", "the limit is"),
        ("[[sweep]]\nsolvers = 'dp'\noptions.exact.x = 1", "not among the solvers"),
        ("[[sweep]\n", "line 1"),
        ("include = 'mine.toml'", "includes itself"),
        ("a = " + "[" * 5000, "nested"),
        ("max_minutes = 1", "no \\[\\[sweep"),
    ],
    ids=lambda text: text[:30],
)
def test_a_wrong_file_is_refused_with_its_cause(tmp_path, text, cause):
    with pytest.raises(ValueError, match=cause):
        load(tmp_path, text).cells()


def test_instances_that_no_sweep_would_use_are_refused(tmp_path):
    (tmp_path / "a.csv").write_text("memory,runtime\n1,2\n")
    assert load_profile("solvers", [tmp_path]).sweeps[-1].files == (tmp_path / "a.csv",)
    with pytest.raises(ValueError, match="takes no --instances"):
        load_profile("smoke", [tmp_path])


def test_reference_has_both_memory_measures_on_the_papers_whole_grid():
    sweeps = (sweep for sweep in load_profile("reference").sweeps if sweep.name == "paper-grid")
    settings = {
        (solver, n, capacity): sweep.settings
        for sweep in sweeps
        for solver in sweep.solvers
        for n in sweep.n
        for capacity in sweep.capacities
    }
    quick = ("exact", "greedy", "ilp")
    for solver in (*quick, "dp", "torch-dp", "hirschberg", "hirschberg-fast", "torch-hirschberg"):
        for n in (100, 500, 1000, 2000):
            for capacity in (1.4e8, 3.8e8):
                assert settings[solver, n, capacity].memray
                assert solver not in quick or settings[solver, n, capacity].repeats == 1000
    assert settings["hirschberg-fast", 100, 1.4e8].repeats == 1000


@pytest.mark.parametrize(
    ("name", "capacity"), [("default", 1e5), ("reference", 4e6), ("paper", 4e6)]
)
def test_the_papers_four_solvers_share_an_instance_with_a_thousand_repeats(name, capacity):
    sweep = [sweep for sweep in load_profile(name).sweeps if sweep.name == "thousand-repeats"][-1]
    assert set(sweep.solvers) == {"dp", "hirschberg", "ilp", "greedy"}
    assert (sweep.n, sweep.capacities, sweep.settings.repeats) == ((100,), (capacity,), 1000)
