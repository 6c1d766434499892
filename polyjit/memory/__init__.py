"""Temporaries -> offsets in an arena."""
