"""What is peculiar to one project."""
