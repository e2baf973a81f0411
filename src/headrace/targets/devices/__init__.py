"""What the targets share whose devices have memory of their own."""
