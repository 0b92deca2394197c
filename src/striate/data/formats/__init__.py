"""One file to one array."""
