"""Finding the side tables in a competition's folder, and deciding how each is joined."""
