"""The parts of a forecast: periods, seasons, the series' history and its level."""
