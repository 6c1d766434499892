"""Loop tree -> loop tree. Each pass relies only on the kinds that the dependences gave to the loops."""
