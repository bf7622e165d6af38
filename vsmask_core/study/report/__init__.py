"""The report of a results folder: a module for each section, all of which need the CSV files only."""
