import runpy

from driving import ROOT


def test_the_reference_page_is_what_the_code_gives():
    """`make reference` writes it again."""
    page = runpy.run_path(str(ROOT / "scripts" / "reference_page.py"))["page"]()
    assert page == (ROOT / "docs" / "reference.md").read_text()
