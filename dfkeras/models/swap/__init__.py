"""The families that swap one face for another."""
