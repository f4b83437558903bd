"""Exploratory data analysis: what an analyst would notice in the files, as eda.html."""
