"""Building, caching and calling the generated C."""
