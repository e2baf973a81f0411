"""What users call, and the driver that takes a function to a binary."""
