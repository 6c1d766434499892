"""The stand-ins for Python objects."""
