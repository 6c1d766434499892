"""English for the comments in the C and for the reports."""
