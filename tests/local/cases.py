"""What a statement gives, on a bare cursor."""

import pytest
from snowflake.connector import ProgrammingError


def rows(cursor, sql):
    return cursor.execute(sql).fetchall()


def errno(cursor, sql):
    with pytest.raises(ProgrammingError) as raised:
        cursor.execute(sql)
    return raised.value.errno
