"""Small projects made from a seed, and the real run that says whether a sweep did right by them."""
