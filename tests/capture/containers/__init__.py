"""Containers that data steers."""
