"""The printer that all dialects of C share, on the host and on devices."""
