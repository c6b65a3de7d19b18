"""Turning texts and images into vectors."""
