"""Self-contained HTML reports, with their figures as PDF and their tables as CSV and LaTeX."""
