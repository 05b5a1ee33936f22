"""REST APIs and files fetched over HTTP."""

from .reading import HttpReader

READER = HttpReader
