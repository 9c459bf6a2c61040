"""`unique`. Its CPU kernels are in `mathops._grouping`, which other families share."""
