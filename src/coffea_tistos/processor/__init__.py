"""`EfficiencyProcessor`, and running its work on threads or on any of coffea's executors."""
