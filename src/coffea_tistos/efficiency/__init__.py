"""From `Yields` to efficiencies, and from those to systematics and scale factors."""
