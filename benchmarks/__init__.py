"""The asv suite, and the scripts that compare mathops with other libraries."""
