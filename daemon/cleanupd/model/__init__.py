"""Plain data that the steps of a sweep hand to each other."""
