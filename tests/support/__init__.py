"""Helpers for the end-to-end tests, the demo and the benchmarks."""
