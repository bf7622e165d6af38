"""One module for each experiment: its facts, plan, tables, figures, claims and section of the report."""
