"""The searches. There is no GPU path."""
