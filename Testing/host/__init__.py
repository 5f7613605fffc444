"""A stand-in for desktop Slicer: the real slicer-core, with what the application adds."""
