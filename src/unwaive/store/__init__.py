"""Where outcomes are kept: the database, and the shared git ref."""
