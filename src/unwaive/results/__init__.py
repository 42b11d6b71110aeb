"""What happened when tests ran, and where that is kept."""
