"""Settings: what they are (`schema`), and how they are found and read (`reading`)."""
