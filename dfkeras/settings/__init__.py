"""Typed settings, kept apart from TensorFlow so that a config is checked before it loads."""
