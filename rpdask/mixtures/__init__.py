"""Mixture models on plain arrays: the EM loop, its starts, and cuckoo search."""
