import pytest


@pytest.fixture
def source(sf):
    """LAB.S.SRC with three rows, one of which has no name."""
    sf.sql("CREATE TABLE SRC (ID INT, NAME VARCHAR)", "INSERT INTO SRC VALUES (1, 'a'), (2, 'b'), (3, NULL)")
    return [(1, "a"), (2, "b"), (3, None)]
