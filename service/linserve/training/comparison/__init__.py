"""Two versions measured on the same rows, without those that either was trained on."""
