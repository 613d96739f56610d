"""Results as text, JSON and ROOT files, and friend trees."""
