"""What every definition is built on: symbolic arrays and numbers, and the tracer that records operations on them."""
