"""What a transformation is, and how one is found, applied and recorded."""
