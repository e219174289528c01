"""What to fit, decided from the options and the table's columns."""
