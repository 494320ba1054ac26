"""The scans of a leaf: as vector instructions, or in plain numba if those cannot be built."""

try:
    from clustering_spark.core.neighbours.intrinsics import lowest_bit, prefetch, scan, scan_box
except ImportError:
    from clustering_spark.core.neighbours.leaf import lowest_bit, prefetch, scan, scan_box

__all__ = ["lowest_bit", "prefetch", "scan", "scan_box"]
