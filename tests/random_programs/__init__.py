"""Random NumPy programs, and their comparison with what polyjit makes of them.

`families.generate` makes a program from a seed, `calls.choose` its calls, and `check.Trial` compares them.
To cover another operation, add a template to one of the families. If the contract lets its result vary, say how
far in `latitude`.
"""
