"""Whole studies: datasets, measurements and their variations, from one file to a report."""
