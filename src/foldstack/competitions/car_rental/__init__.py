"""Car-rental search ranking."""
