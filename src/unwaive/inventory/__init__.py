"""The waivers in force: their ages, bugs, tests and changes."""
