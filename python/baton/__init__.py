"""The Python side of Baton. It needs only the standard library."""
