"""What can be measured of runs."""
