"""The searches on the CPU."""
