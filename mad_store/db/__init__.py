"""DuckDB and Ibis over a snapshot. Every private name of theirs is used here alone."""
