"""Exact searches among distinct points by Euclidean distance, and their spanning tree."""
