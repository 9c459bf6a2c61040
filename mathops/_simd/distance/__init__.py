"""The distance engine's loops. ``api.h`` is their contract."""
