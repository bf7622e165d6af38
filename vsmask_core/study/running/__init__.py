"""Running the notebooks, and the folder that they write."""
