"""`Counts`, and filling them from one chunk of events."""
