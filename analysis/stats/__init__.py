"""Tests, intervals and fits of a metric's values."""
