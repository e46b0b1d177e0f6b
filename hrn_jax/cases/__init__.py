"""What a case and a judgment are, and how they are read from files."""
