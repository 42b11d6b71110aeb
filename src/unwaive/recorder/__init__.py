"""Records which functions each test enters, at a small part of the cost of line coverage."""
