"""Per target: its lowering, its printer and its build."""
