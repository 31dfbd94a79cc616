"""Votes: the rules, the count, and the tables that show them."""
