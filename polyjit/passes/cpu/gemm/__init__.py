"""Cache blocking, packing and the register tile, for matrix products and other contractions."""
