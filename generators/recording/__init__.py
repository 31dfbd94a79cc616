"""Turns and problems, to events."""
