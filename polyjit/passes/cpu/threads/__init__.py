"""Sharing loops out among threads."""
