"""A run's scores for people to read: the terminal's tables, the charts and report.html."""
