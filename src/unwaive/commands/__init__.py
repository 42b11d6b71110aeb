"""One use case each, named as on the command line. They give typed results, and print nothing."""
