"""REST APIs and files fetched over HTTP, as a feed."""

from .reading import open_http

__all__ = ["open_http"]
