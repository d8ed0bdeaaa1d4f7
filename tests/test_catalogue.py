"""The manual's table of what is compiled follows the code."""

from tests import catalogue


def test_the_page_is_current():
    assert catalogue.PAGE.read_text() == catalogue.page(), "run `python -m tests.catalogue`"
