"""`unique` on a GPU."""
