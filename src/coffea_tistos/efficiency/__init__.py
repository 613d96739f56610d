"""From `Yields` to efficiencies, with checks of the sample."""
