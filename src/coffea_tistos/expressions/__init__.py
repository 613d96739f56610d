"""The grammar of cuts and weights, and evaluating it on columns."""
