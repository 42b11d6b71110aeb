"""Python and pytest files as text: their definitions, imports and settings."""
