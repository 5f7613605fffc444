"""Readers and writers. LPS exists only here; everything that they return is RAS."""
