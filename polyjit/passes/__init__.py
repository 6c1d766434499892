"""Loop tree -> loop tree. The passes here suit any target, and those in `cpu` are tuned for one."""
