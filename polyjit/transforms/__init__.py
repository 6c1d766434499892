"""Graph -> graph: pattern matching, simplification and gradients.

These passes treat a version as a value, which stays readable after a store has made the next one. `in_place` comes
last, and adds the copies that let each store overwrite its buffer.
"""
