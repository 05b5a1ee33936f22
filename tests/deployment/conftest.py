import pytest


@pytest.fixture
def lab(sf):
    """`sf` with two source rows and the stage ART."""
    sf.sql("CREATE TABLE SRC (ID NUMBER, V VARCHAR)", "INSERT INTO SRC VALUES (1, 'a'), (2, 'b')", "CREATE STAGE ART")
    return sf
