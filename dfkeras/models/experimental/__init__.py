"""Families that are ideas to try rather than tools to rely on. Each is one file."""
