"""`check`: finds the faults of the waivers and the test lists, without importing the tests."""
