"""Applying and comparing efficiencies: weights, scale factors and systematics."""
