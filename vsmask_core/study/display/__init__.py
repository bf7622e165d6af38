"""Tables, figures and audio players, for notebooks and the report alike."""
