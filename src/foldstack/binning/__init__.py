"""Supervised binning and weights of evidence, for scorecards and the WOE fold steps."""
