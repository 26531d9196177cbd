"""Reads and checks the user's arguments."""
