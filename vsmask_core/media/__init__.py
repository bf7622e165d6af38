"""Reading and writing recordings in the formats that people have."""
