"""What an expert would write for a peer where the NumPy source does not suit it."""

# Workload -> the package for which `<package>_forms.py` has a function of that name.
EXPERT_PACKAGE = {
    "attention": "torch",
    "causal_attention": "torch",
    "nearest_centroid": "numba",
    "nbody_acceleration": "numba",
    "embedding_gradient": "numba",
    "heat": "numba",
    **dict.fromkeys(["cholesky", "lu_by_rows", "lu_by_steps", "lower_gram", "solve_many", "subtract_product"], "scipy"),
}
