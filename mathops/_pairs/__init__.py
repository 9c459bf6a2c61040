"""The engine for near pairs."""
