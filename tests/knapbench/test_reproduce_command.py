from pathlib import Path

import pytest
from driving import row

from knapbench.commands import reproduce
from knapbench.harness.analysis.claims import CLAIMS, ClaimVerdict, JudgedClaim
from knapbench.harness.run.grouping import OUT_OF_TIME
from knapbench.harness.spec.profile import load_profile

DECIDED = ClaimVerdict("reproduced")
OPEN = ClaimVerdict("inconclusive", lacking="more rounds")


def advice(profile, algorithm=OPEN, pytorch=DECIDED, rows=()):
    claims = [JudgedClaim(CLAIMS[0], DECIDED, DECIDED), JudgedClaim(CLAIMS[5], algorithm, pytorch)]
    return reproduce.advice_on_open_claims(claims, rows, profile, Path("my runs"))


def test_no_advice_when_every_claim_is_decided():
    assert advice("default", algorithm=DECIDED) == ""


@pytest.mark.parametrize(("profile", "longer"), [("default", "grid"), ("reference", "paper")])
def test_an_open_claim_is_named_with_a_longer_profile_for_the_same_folder(profile, longer):
    said = advice(profile)
    assert said.startswith("Still undecided: speedup.")
    assert said.endswith(f"knapbench reproduce --profile {longer} --out 'my runs'")
    shorter, sweeps = load_profile(profile).sweeps, load_profile(longer).sweeps
    assert sweeps[: len(shorter)] == shorter
    assert any(sweep.name == "speedup" for sweep in sweeps[len(shorter) :])


def test_default_is_never_sent_into_a_folder_whose_longer_rows_it_would_replace():
    assert advice("solvers").endswith(": knapbench reproduce")


def test_after_the_longest_profile_none_is_offered():
    assert "No built-in profile" in advice("paper")


def test_a_run_that_was_cut_short_is_told_to_go_on():
    cut_short = row("dp", status="skipped", reason=OUT_OF_TIME)
    assert "run the same command again" in advice("default", rows=[cut_short])


def test_without_torch_its_claims_ask_for_torch_and_not_for_more_rows(monkeypatch):
    monkeypatch.setattr(reproduce, "find_spec", lambda _: None)
    assert "torch extra" in advice("default", algorithm=DECIDED, pytorch=OPEN)
    assert "--profile grid" in advice("default", pytorch=OPEN)
