"""Validated descriptions of a measurement. Nothing here reads data."""
