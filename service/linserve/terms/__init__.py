"""Columns become terms: the encoding that training and predicting share. It needs numpy only."""
