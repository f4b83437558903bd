"""Credit scorecards: fitting, validating, exporting and monitoring a points card."""
